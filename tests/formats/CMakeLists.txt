ferry_tests(formats)
