ferry_tests(report)
