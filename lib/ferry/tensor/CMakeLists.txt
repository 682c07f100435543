ferry_module(tensor USES base libtorch)
