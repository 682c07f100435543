# Makes BUILD/ferry-bundle/ and its archive. Bundle.cmake passes the variables.
cmake_minimum_required(VERSION 3.28)

set(bundle "${BUILD}/ferry-bundle")
file(REMOVE_RECURSE "${bundle}")
file(MAKE_DIRECTORY "${bundle}/bin" "${bundle}/lib")

function(copy_stripped from to)
  execute_process(COMMAND "${STRIP}" --strip-unneeded -o "${to}" "${from}" COMMAND_ERROR_IS_FATAL ANY)
endfunction()

set(programs "")
foreach(file IN LISTS BINARIES)
  cmake_path(GET file FILENAME name)
  if(name MATCHES "\\.so$")
    # A plug-in goes without its libraries, which the host may or may not have.
    set(copy "${bundle}/lib/${name}")
  else()
    set(copy "${bundle}/bin/${name}")
    list(APPEND programs "${file}")
  endif()
  copy_stripped("${file}" "${copy}")
  # This drops the folders of the build machine. A static program has no path to change.
  set(run_path "")
  file(READ_ELF "${copy}" RPATH run_path CAPTURE_ERROR no_path)
  if(run_path)
    list(FILTER run_path INCLUDE REGEX "^[$]ORIGIN")
    list(JOIN run_path ":" run_path)
    file(RPATH_SET FILE "${copy}" NEW_RPATH "${run_path}")
  endif()
endforeach()

file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${programs} RESOLVED_DEPENDENCIES_VAR libraries
  PRE_EXCLUDE_REGEXES "^lib(torch|c10|cuda|cudnn|cublas|nv|nccl|gomp)" "^ld-linux"
                      "^lib(c|m|mvec|dl|rt|pthread|util|resolv|stdc\\+\\+|gcc_s)\\.so")
foreach(file IN LISTS libraries)
  cmake_path(GET file FILENAME name)
  copy_stripped("${file}" "${bundle}/lib/${name}")
endforeach()

foreach(folder configs data)
  if(EXISTS "${SOURCE}/${folder}")
    file(COPY "${SOURCE}/${folder}/" DESTINATION "${bundle}/share/ferry/${folder}" NO_SOURCE_PERMISSIONS)
  endif()
endforeach()
configure_file("${SOURCE}/LICENSE" "${bundle}/LICENSE" COPYONLY NO_SOURCE_PERMISSIONS)
if(TORCH_VERSION)
  set(LINK libtorch)
  configure_file("${CMAKE_CURRENT_LIST_DIR}/use-torch.sh" "${bundle}/use-torch" @ONLY
    FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
endif()

execute_process(COMMAND "${CMAKE_COMMAND}" -E tar czf ferry-bundle.tar.gz ferry-bundle
  WORKING_DIRECTORY "${BUILD}" COMMAND_ERROR_IS_FATAL ANY)
