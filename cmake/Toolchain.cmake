# Language levels, output folders, compiler cache and linker.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
# The expression keeps a generator from adding a folder for each configuration.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "$<1:${PROJECT_BINARY_DIR}/lib>")

if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  endif()
  set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

  find_program(FERRY_CCACHE ccache)
  if(FERRY_CCACHE)
    # With paths relative to the checkout, every clone shares one cache.
    set(launcher "${CMAKE_COMMAND}" -E env "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}"
                 CCACHE_NOHASHDIR=1 CCACHE_DEPEND=1 "${FERRY_CCACHE}")
    set(CMAKE_CXX_COMPILER_LAUNCHER ${launcher})
    set(CMAKE_CUDA_COMPILER_LAUNCHER ${launcher})
  endif()

  include(CheckLinkerFlag)
  check_linker_flag(CXX -fuse-ld=mold FERRY_HAS_MOLD)
  if(FERRY_HAS_MOLD)
    add_link_options($<$<LINK_LANGUAGE:CXX>:-fuse-ld=mold>)
  endif()

  # Compiling a file that includes libtorch takes up to 1.5 GiB, and WSL gives a PC of 8 GB only 4.
  cmake_host_system_information(RESULT mebibytes QUERY TOTAL_PHYSICAL_MEMORY)
  foreach(file /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes)
    if(EXISTS ${file})
      file(STRINGS ${file} limit REGEX "^[0-9]+$")
      math(EXPR limit "0${limit} >> 20")
      if(limit GREATER 0 AND limit LESS mebibytes)
        set(mebibytes ${limit})
      endif()
    endif()
  endforeach()
  math(EXPR jobs "(${mebibytes} - 512) / 1536")
  if(jobs LESS 1)
    set(jobs 1)
  endif()
  set_property(GLOBAL APPEND PROPERTY JOB_POOLS within_memory=${jobs})
  set(CMAKE_JOB_POOL_COMPILE within_memory)
  set(CMAKE_JOB_POOL_LINK within_memory)
endif()

# Unlike DT_RUNPATH, DT_RPATH outranks an old CUDA or a conda in LD_LIBRARY_PATH.
add_link_options(LINKER:--disable-new-dtags)

add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>")
set(CMAKE_COMPILE_WARNING_AS_ERROR ${FERRY_WARNINGS_AS_ERRORS})
if(FERRY_SANITIZE)
  add_compile_options(-fsanitize=${FERRY_SANITIZE} -fno-omit-frame-pointer -g1)
  add_link_options(-fsanitize=${FERRY_SANITIZE})
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 warns falsely inside std::string (GCC bug 105329).
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-restrict>)
endif()
