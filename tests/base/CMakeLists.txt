ferry_tests(base spdlog::spdlog)
