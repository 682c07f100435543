# Libraries from the distribution that several modules share. A parent project's own come first.
macro(ferry_find_package package target)
  if(NOT TARGET ${target})
    find_package(${package} REQUIRED)
  endif()
endmacro()

ferry_find_package(Threads Threads::Threads)
ferry_find_package(fmt fmt::fmt)
ferry_find_package(spdlog spdlog::spdlog)
ferry_find_package(nlohmann_json nlohmann_json::nlohmann_json)
ferry_find_package(ZLIB ZLIB::ZLIB)
