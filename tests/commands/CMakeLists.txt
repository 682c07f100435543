ferry_tests(commands)
