ferry_tests(train ferry_models)
