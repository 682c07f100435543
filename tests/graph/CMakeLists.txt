# test_exported.py compares what this computes with PyTorch.
add_executable(exported_steps exported_steps.cpp)
target_link_libraries(exported_steps PRIVATE ferry_models)
target_compile_options(exported_steps PRIVATE -O0)
