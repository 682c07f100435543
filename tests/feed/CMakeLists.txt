find_package(PNG REQUIRED)
ferry_tests(feed PNG::PNG)
