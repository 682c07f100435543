ferry_tests(base)
