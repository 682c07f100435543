ferry_tests(deploy)
