# Each NAME_target.cpp holds one parser to its promises on any input (see target.h).
#
# In an ordinary build, fuzz_NAME tries seeded mutations, and CTest runs it. For libFuzzer, which
# needs clang 16 or later here:
#   CXX=clang++ cmake -B build-fuzz -G Ninja -DFERRY_WITH_TORCH=OFF \
#     -DFERRY_SANITIZE=fuzzer-no-link,address,undefined
#   cmake --build build-fuzz --target fuzzers
#   UBSAN_OPTIONS=halt_on_error=1 build-fuzz/bin/fuzz_idx -max_total_time=600
if(FERRY_SANITIZE MATCHES fuzzer)
  add_library(ferry_fuzz_driver OBJECT libfuzzer_driver.cpp)
  target_link_options(ferry_fuzz_driver INTERFACE -fsanitize=fuzzer)
else()
  add_library(ferry_fuzz_driver OBJECT seeded_driver.cpp)
endif()
target_link_libraries(ferry_fuzz_driver PUBLIC ferry_data ferry_doctor ferry_loader_host ferry_run)

add_custom_target(fuzzers)
file(GLOB targets CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *_target.cpp)
foreach(source IN LISTS targets)
  string(REPLACE _target.cpp "" name ${source})
  add_executable(fuzz_${name} ${source})
  target_link_libraries(fuzz_${name} PRIVATE ferry_fuzz_driver)
  add_dependencies(fuzzers fuzz_${name})
  if(NOT FERRY_SANITIZE MATCHES fuzzer)
    add_test(NAME "fuzz: ${name}" COMMAND fuzz_${name})
    set_tests_properties("fuzz: ${name}" PROPERTIES LABELS fuzz TIMEOUT 300
      WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  endif()
endforeach()

find_package(JPEG REQUIRED)
target_link_libraries(fuzz_packed_jpeg PRIVATE JPEG::JPEG)
target_include_directories(fuzz_packed_jpeg PRIVATE "${PROJECT_SOURCE_DIR}/tests")

# Their modules need libtorch, which these files do not.
target_sources(fuzz_packet PRIVATE "${PROJECT_SOURCE_DIR}/lib/ferry/dist/detail/failure.cpp")
target_sources(fuzz_plan_store PRIVATE "${PROJECT_SOURCE_DIR}/lib/ferry/ops/detail/plan_store.cpp")
