ferry_module(optim USES tensor run LINKS ferry_kernels)
