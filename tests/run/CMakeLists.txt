ferry_tests(run)
