ferry_tests(models)
