ferry_find_package(JPEG JPEG::JPEG)
ferry_find_package(PNG PNG::PNG)
ferry_find_package(TIFF TIFF::TIFF)
ferry_find_package(GIF GIF::GIF)
ferry_find_library(heif libheif/heif.h libheif-dev)
ferry_module(image USES base LINKS JPEG::JPEG PNG::PNG TIFF::TIFF GIF::GIF ferry::heif ${CMAKE_DL_LIBS}
  EXCLUDE opencv/plugin.cpp)
# At -O2, GCC does not vectorise the loops over rows.
target_compile_options(ferry_image PRIVATE -O3)

# Distributions link imgcodecs to GDAL and BLAS, which are slow to load and too large to bundle.
# OpenCV's package adds to the list that a parent project has left.
set(OpenCV_LIBS "")
find_package(OpenCV QUIET COMPONENTS core imgcodecs)
if(NOT OpenCV_FOUND)
  # Debian's CMake package comes only with the whole of OpenCV.
  find_path(FERRY_OPENCV_HEADERS opencv2/imgcodecs.hpp PATH_SUFFIXES opencv4)
  find_library(FERRY_OPENCV_CORE opencv_core)
  find_library(FERRY_OPENCV_IMGCODECS opencv_imgcodecs)
  set(OpenCV_INCLUDE_DIRS ${FERRY_OPENCV_HEADERS})
  set(OpenCV_LIBS ${FERRY_OPENCV_IMGCODECS} ${FERRY_OPENCV_CORE})
endif()
if(OpenCV_FOUND OR (OpenCV_INCLUDE_DIRS AND FERRY_OPENCV_CORE AND FERRY_OPENCV_IMGCODECS))
  add_library(ferry_opencv MODULE opencv/plugin.cpp)
  target_include_directories(ferry_opencv PRIVATE "${PROJECT_SOURCE_DIR}/lib")
  target_include_directories(ferry_opencv SYSTEM PRIVATE ${OpenCV_INCLUDE_DIRS})
  target_link_libraries(ferry_opencv PRIVATE ${OpenCV_LIBS})
  add_dependencies(ferry_image ferry_opencv)

  find_file(FERRY_OPENCV_VERSION_FILE opencv2/core/version.hpp PATHS ${OpenCV_INCLUDE_DIRS} NO_DEFAULT_PATH NO_CACHE)
  file(STRINGS "${FERRY_OPENCV_VERSION_FILE}" lines REGEX "^#define CV_VERSION_(MAJOR|MINOR) ")
  string(REGEX MATCHALL "[0-9]+" version "${lines}")
  list(JOIN version . version)
  set_target_properties(ferry_opencv PROPERTIES FERRY_OPENCV_VERSION "${version}")
else()
  message(STATUS "OpenCV was not found: BMP, WebP and PNM images will not be readable")
endif()
