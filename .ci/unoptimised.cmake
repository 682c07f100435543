# For CMAKE_PROJECT_ferry_INCLUDE. What includes libtorch compiles in half the time at -O0, and the
# rest keeps its flags, and so its objects in ccache.
cmake_language(DEFER CALL target_compile_options ferry_libtorch INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
