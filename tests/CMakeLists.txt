find_package(Catch2 REQUIRED)
include(Catch)

add_library(ferry_test_support STATIC support/main.cpp support/support.cpp)
target_include_directories(ferry_test_support PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(ferry_test_support PUBLIC Catch2::Catch2 ferry_base)
target_compile_options(ferry_test_support PRIVATE -O0)

# ferry_tests(MODULE [libraries...]) makes test_MODULE from the sources under the current folder.
function(ferry_tests module)
  ferry_glob_sources(sources)
  add_executable(test_${module} ${sources})
  target_link_libraries(test_${module} PRIVATE ferry_test_support ferry_${module} ${ARGN})
  # Tests only set up and compare; unoptimised they compile in half the time.
  target_compile_options(test_${module} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
  catch_discover_tests(test_${module} TEST_PREFIX "${module}: "
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
    PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED:" LABELS ${module} TIMEOUT 600)
endfunction()

ferry_add_folders("${CMAKE_CURRENT_SOURCE_DIR}" ${FERRY_MODULES} cli setup)
