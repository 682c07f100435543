ferry_module(ops USES tensor LINKS ferry_kernels $<TARGET_NAME_IF_EXISTS:ferry_cudnn>)
