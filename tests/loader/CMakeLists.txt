find_package(JPEG REQUIRED)
ferry_tests(loader JPEG::JPEG)
