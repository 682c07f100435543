ferry_module(loader USES feed kernels tensor)
