ferry_module(loader USES loader_host loader_device tensor text)
