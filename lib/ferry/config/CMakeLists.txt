ferry_find_package(yaml-cpp yaml-cpp)
# The target gained its namespace in yaml-cpp 0.8.
ferry_module(config USES base LINKS $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)
