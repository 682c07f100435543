ferry_module(graph USES ops)
