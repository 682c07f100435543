# The examples, as a project of their own. Start yours from a copy of this folder.
#
#   cmake -B build -DCMAKE_PREFIX_PATH=<an installed Ferry>
#   cmake -B build -DFERRY_GIT_URL=<a repository> -DCMAKE_PREFIX_PATH=<libtorch>
cmake_minimum_required(VERSION 3.22...3.28)
project(ferry_examples LANGUAGES CXX)

if(TARGET ferry::ferry)
  # Ferry's own build has included this folder.
elseif(FERRY_GIT_URL)
  set(FERRY_GIT_TAG main CACHE STRING "The branch, tag or commit of Ferry")
  include(FetchContent)
  FetchContent_Declare(ferry GIT_REPOSITORY "${FERRY_GIT_URL}" GIT_TAG "${FERRY_GIT_TAG}")
  FetchContent_MakeAvailable(ferry)
else()
  find_package(ferry REQUIRED)
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(example_${name} "${source}")
  target_link_libraries(example_${name} PRIVATE ferry::ferry)
endforeach()
