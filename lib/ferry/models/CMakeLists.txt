ferry_module(models USES ops config platform)
