ferry_tests(optim)
