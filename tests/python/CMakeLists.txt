# test_loader.py compares the Python loader's batches with these.
add_executable(loader_batches loader_batches.cpp)
target_link_libraries(loader_batches PRIVATE ferry_loader ferry_data)
target_compile_options(loader_batches PRIVATE -O0)
