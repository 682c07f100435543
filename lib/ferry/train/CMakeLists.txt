ferry_module(train USES optim dist)
