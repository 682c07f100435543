find_package(JPEG REQUIRED)
ferry_tests(image ferry_platform JPEG::JPEG)
