ferry_tests(data)

# Reads a source as a run would; the Python tests and the staging benchmark drive it.
add_executable(read_source "${PROJECT_SOURCE_DIR}/benchmarks/read_source.cpp")
target_link_libraries(read_source PRIVATE ferry_data ferry_command_line)

# The model of a Windows drive. Tests that need it skip without it.
find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(FERRY_FUSE QUIET IMPORTED_TARGET fuse3>=3.12)
endif()
if(FERRY_FUSE_FOUND)
  add_executable(slowmount "${PROJECT_SOURCE_DIR}/benchmarks/slowmount.cpp")
  target_link_libraries(slowmount PRIVATE PkgConfig::FERRY_FUSE Threads::Threads)
  # It is not under test, and a sanitizer's runtime does not survive its becoming a daemon.
  set_target_properties(slowmount PROPERTIES COMPILE_OPTIONS "" LINK_OPTIONS "")
  add_dependencies(test_data slowmount)
endif()

add_subdirectory(../fuzz ../fuzz)
