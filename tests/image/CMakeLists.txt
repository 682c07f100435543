ferry_tests(image ferry_platform)
