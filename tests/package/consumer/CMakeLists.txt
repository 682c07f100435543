# A project with libraries of its own, which trains with Ferry from a program and a shared library.
#
#   WITH_FERRY     OFF gives the same project before Ferry was added
#   FERRY_GIT_URL  fetches Ferry, where otherwise it is found
#   OWN_TORCH      `before` or `after` Ferry; otherwise the project does not look for Torch
cmake_minimum_required(VERSION 3.22...3.28)
project(consumer LANGUAGES CXX)
option(WITH_FERRY "" ON)

find_package(spdlog REQUIRED)
find_package(OpenCV QUIET COMPONENTS core imgcodecs)
if(NOT OpenCV_FOUND)
  find_path(OpenCV_INCLUDE_DIRS opencv2/imgcodecs.hpp PATH_SUFFIXES opencv4 REQUIRED)
  set(OpenCV_LIBS opencv_imgcodecs opencv_core)
endif()
if(OWN_TORCH STREQUAL "before")
  find_package(Torch REQUIRED)
endif()

if(WITH_FERRY AND FERRY_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(ferry GIT_REPOSITORY "${FERRY_GIT_URL}" GIT_TAG main)
  FetchContent_MakeAvailable(ferry)
elseif(WITH_FERRY)
  find_package(ferry 0.1 REQUIRED)
endif()

if(OWN_TORCH STREQUAL "after")
  find_package(Torch REQUIRED)
endif()

add_library(pictures STATIC pictures.cpp)
target_compile_features(pictures PRIVATE cxx_std_17)
target_include_directories(pictures SYSTEM PRIVATE ${OpenCV_INCLUDE_DIRS})
target_link_libraries(pictures PRIVATE spdlog::spdlog ${OpenCV_LIBS})

# It has nothing to do with Ferry, and is there for its command lines.
add_executable(bystander EXCLUDE_FROM_ALL main.cpp)
target_link_libraries(bystander PRIVATE pictures ${TORCH_LIBRARIES})

if(WITH_FERRY)
  add_library(study OBJECT study.cpp)
  set_target_properties(study PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_link_libraries(study PUBLIC ${TORCH_LIBRARIES} ferry::ferry)
  add_library(main OBJECT main.cpp)

  # Ferry's own build has targets of these names too.
  add_executable(train)
  target_link_libraries(train PRIVATE main study pictures)
  add_custom_target(programs)
  add_custom_target(archive)
  install(TARGETS train)

  add_library(shared_study SHARED)
  target_link_libraries(shared_study PRIVATE study)
  add_executable(train_through_library)
  target_link_libraries(train_through_library PRIVATE main shared_study pictures)
endif()
