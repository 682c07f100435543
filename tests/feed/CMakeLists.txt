ferry_tests(feed)
