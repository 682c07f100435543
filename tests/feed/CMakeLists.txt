find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
ferry_tests(feed JPEG::JPEG PNG::PNG)
