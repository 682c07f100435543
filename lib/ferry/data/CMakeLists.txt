# Only the headers: both libraries are loaded when first needed.
find_path(FERRY_LIBARCHIVE_HEADERS archive_entry.h REQUIRED)
find_path(FERRY_LIBCURL_HEADERS curl/curl.h REQUIRED)

ferry_module(data USES base config platform LINKS ZLIB::ZLIB ${CMAKE_DL_LIBS})
target_include_directories(ferry_data SYSTEM PRIVATE
  "${FERRY_LIBARCHIVE_HEADERS}" "${FERRY_LIBCURL_HEADERS}")
