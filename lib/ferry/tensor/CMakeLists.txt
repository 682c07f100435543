ferry_module(tensor USES formats libtorch)
