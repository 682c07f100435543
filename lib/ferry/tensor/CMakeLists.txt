ferry_module(tensor USES formats libtorch LINKS ferry_kernels)
