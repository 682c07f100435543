find_package(Catch2 REQUIRED)
include(Catch)
# clang-tidy looks for its settings beside the unit that it checks, which lies in the build.
configure_file(.clang-tidy .clang-tidy COPYONLY)

add_library(ferry_test_support STATIC support/main.cpp support/support.cpp)
target_include_directories(ferry_test_support PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(ferry_test_support PUBLIC Catch2::Catch2 ferry_base)
target_compile_options(ferry_test_support PRIVATE -O0)

# ferry_tests(MODULE [libraries...]) makes test_MODULE from the sources under the current folder.
function(ferry_tests module)
  ferry_glob_sources(sources)
  add_executable(test_${module} ${sources})
  ferry_compile_together(test_${module})
  target_link_libraries(test_${module} PRIVATE ferry_test_support ferry_${module} ${ARGN})
  # Tests only set up and compare; unoptimised they compile in half the time.
  target_compile_options(test_${module} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
  catch_discover_tests(test_${module} TEST_PREFIX "${module}: "
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
    # A case that skips one part and fails in another has failed.
    PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED:.*(All tests passed|- none -)" LABELS ${module}
               TIMEOUT 600)
endfunction()

# Each tests/MODULE/test_*.py is one test, run by pytest.
function(ferry_pytests module)
  file(GLOB files CONFIGURE_DEPENDS "${module}/test_*.py")
  string(REPLACE / _ module ${module})
  foreach(file IN LISTS files)
    cmake_path(GET file FILENAME name)
    if(FERRY_PYTHON)
      add_test(NAME "${module}: ${name}" COMMAND "${FERRY_PYTHON}" -m pytest -q -ra "${file}")
    else()
      add_test(NAME "${module}: ${name}" COMMAND "${CMAKE_COMMAND}" -E echo
        "SKIPPED: needs -DFERRY_PYTHON=<a Python with pytest>\n1 skipped in 0s")
    endif()
    set_tests_properties("${module}: ${name}" PROPERTIES WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
      SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped(, [0-9]+ warnings?)? in " LABELS ${module} TIMEOUT 1200)
    # These run Ninja in this build's folder, which only one may do at a time.
    if(name MATCHES "test_(archive|bundle)")
      set_tests_properties("${module}: ${name}" PROPERTIES RESOURCE_LOCK build_folder)
    endif()
  endforeach()
endfunction()

set(FERRY_PYTHON "$ENV{FERRY_PYTHON}" CACHE FILEPATH
  "A Python with pytest, torch, torchvision and safetensors, which tests compare Ferry with")

# Every test inherits CTest's own environment.
file(CONFIGURE OUTPUT environment.cmake @ONLY CONTENT [==[
set(ENV{FERRY_BIN} [[@CMAKE_RUNTIME_OUTPUT_DIRECTORY@]])
set(ENV{FERRY_PYTHON} [[@FERRY_PYTHON@]])
set(ENV{PYTHONDONTWRITEBYTECODE} 1)
]==])
set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES "${CMAKE_CURRENT_BINARY_DIR}/environment.cmake")

set(suites ${FERRY_MODULES} setup)
if(FERRY_WITH_TORCH)
  list(APPEND suites cli examples package python)
endif()
list(REMOVE_DUPLICATES suites)
ferry_add_folders("${CMAKE_CURRENT_SOURCE_DIR}" ${suites})
foreach(suite IN LISTS suites)
  ferry_pytests(${suite})
endforeach()
