find_package(yaml-cpp REQUIRED)
# The target gained its namespace in yaml-cpp 0.8.
ferry_module(config USES base LINKS $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)
