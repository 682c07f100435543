# Driven by tests/cli/test_parallel*.py, because every case needs several processes.
add_executable(rank_program rank_program.cpp)
target_link_libraries(rank_program PRIVATE ferry_commands)
target_compile_options(rank_program PRIVATE -O0)
