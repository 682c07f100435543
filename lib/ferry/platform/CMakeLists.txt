ferry_module(platform USES base)
