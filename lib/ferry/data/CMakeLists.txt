# libarchive and libcurl are loaded when first needed, so only their headers are wanted here.
# Without them, a stand-in says what to install.
find_path(FERRY_LIBARCHIVE_HEADERS archive_entry.h)
find_path(FERRY_LIBCURL_HEADERS curl/curl.h)

set(unused "")
set(headers "")
macro(ferry_choose_source source folder)
  if(${folder})
    list(APPEND unused detail/absent/${source})
    list(APPEND headers "${${folder}}")
  else()
    message(STATUS "${folder} not found: building a stand-in for ${source}")
    list(APPEND unused detail/${source})
  endif()
endmacro()
ferry_choose_source(archive_reader.cpp FERRY_LIBARCHIVE_HEADERS)
ferry_choose_source(http.cpp FERRY_LIBCURL_HEADERS)

ferry_module(data USES base config platform LINKS ZLIB::ZLIB ${CMAKE_DL_LIBS} EXCLUDE ${unused})
target_include_directories(ferry_data SYSTEM PRIVATE ${headers})
