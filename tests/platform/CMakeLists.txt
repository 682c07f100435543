ferry_tests(platform)
