ferry_tests(doctor)

# Tests link to it as libcuda.so.1 and libnvidia-ml.so.1, in folders of their own.
add_library(fake_nvidia MODULE fake/nvidia.cpp)
get_target_property(sources test_doctor SOURCES)
list(REMOVE_ITEM sources fake/nvidia.cpp)
set_target_properties(test_doctor PROPERTIES SOURCES "${sources}")
add_dependencies(test_doctor fake_nvidia ferry_cli)
