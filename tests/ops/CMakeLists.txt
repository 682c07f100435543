ferry_tests(ops)
