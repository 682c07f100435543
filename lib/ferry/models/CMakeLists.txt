ferry_module(models USES ops graph config platform text)
