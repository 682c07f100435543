ferry_tests(config)
