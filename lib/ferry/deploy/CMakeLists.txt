ferry_module(deploy USES data report loader train models)
