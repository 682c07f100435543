ferry_tests(loader)
