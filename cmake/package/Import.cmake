# Defines ferry::ferry for an installed Ferry.

# Sets `root` to a libtorch of the kind that Ferry was built with, or else `problem`. One that the
# project names is never passed over for another, since the project would then load both.
function(ferry_match_libtorch kind)
  ferry_named_places(places)
  ferry_list_libtorch(candidates ${places})
  if(candidates)
    list(GET candidates 0 candidates)
  elseif(NOT FERRY_TORCH_ROOT)
    ferry_likely_places(likely)
    ferry_list_libtorch(candidates ${ARGN} ${likely})
  endif()

  set(others "")
  foreach(candidate IN LISTS candidates)
    ferry_identify_libtorch("${candidate}")
    if(libtorch_kind STREQUAL kind)
      set(root "${candidate}" PARENT_SCOPE)
      return()
    endif()
    list(APPEND others "${candidate} holds ${libtorch_kind}")
  endforeach()
  list(JOIN others ", and " others)
  if(NOT others AND FERRY_TORCH_ROOT)
    set(others "${FERRY_TORCH_ROOT} holds none")
  elseif(NOT others)
    set(others "none was found")
  endif()
  string(CONCAT problem "This Ferry needs libtorch ${kind}, but ${others}.\nhint: name that libtorch "
    "with -DFERRY_TORCH_ROOT=<folder>, or add Ferry with FetchContent, which builds it for yours.")
  set(problem "${problem}" PARENT_SCOPE)
endfunction()

# Sets `libraries` to this machine's counterparts of the files that Ferry was linked with, or else
# `problem`.
function(ferry_match_libraries root)
  file(REAL_PATH "${root}" real_root)
  cmake_path(GET real_root PARENT_PATH wheels)
  file(GLOB wheels "${wheels}/nvidia/*/lib")
  set(libraries "")
  foreach(original IN LISTS ARGN)
    cmake_path(GET original FILENAME name)
    cmake_path(GET original PARENT_PATH original_folder)
    set(library library-NOTFOUND)
    find_file(library "${name}" NO_CACHE NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH
      PATHS "${root}/lib" ${wheels} "${original_folder}" "${CUDAToolkit_ROOT}/lib64"
            "$ENV{CUDA_HOME}/lib64" /usr/local/cuda/lib64 ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES})
    if(NOT library)
      string(CONCAT problem "This Ferry needs ${name}, which the libtorch in ${root} comes without.\n"
        "hint: use the libtorch of a PyTorch wheel, or add Ferry with FetchContent, which builds it for yours.")
      set(problem "${problem}" PARENT_SCOPE)
      return()
    endif()
    list(APPEND libraries "${library}")
  endforeach()
  set(libraries "${libraries}" PARENT_SCOPE)
endfunction()

# All but PREFIX describe the build. Sets ferry_NOT_FOUND_MESSAGE where the project does not fit it.
function(ferry_import)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "PREFIX;SONAME;TORCH_KIND;TORCH_ROOT" "TORCH_LIBRARIES;LIBRARIES")
  ferry_check_abi_flags(problem)
  if(NOT problem)
    ferry_match_libtorch("${arg_TORCH_KIND}" "${arg_PREFIX}/libtorch" "${arg_TORCH_ROOT}")
  endif()
  if(NOT problem)
    ferry_match_libraries("${root}" ${arg_TORCH_LIBRARIES})
  endif()
  if(problem)
    set(ferry_NOT_FOUND_MESSAGE "${problem}" PARENT_SCOPE)
    return()
  endif()

  add_library(ferry::ferry SHARED IMPORTED)
  set_target_properties(ferry::ferry PROPERTIES IMPORTED_SONAME "${arg_SONAME}"
    IMPORTED_LOCATION "${arg_PREFIX}/lib/${arg_SONAME}")
  target_include_directories(ferry::ferry INTERFACE "${arg_PREFIX}/include")
  ferry_add_run_path(ferry::ferry INTERFACE "${arg_PREFIX}/lib")

  set(cuda_headers "")
  foreach(library IN LISTS libraries)
    cmake_path(REPLACE_FILENAME library ../include OUTPUT_VARIABLE folder)
    if(library MATCHES "/libcudart[^/]*$" AND EXISTS "${folder}/crt/host_config.h")
      cmake_path(NORMAL_PATH folder OUTPUT_VARIABLE cuda_headers)
    endif()
  endforeach()
  ferry_offer_libtorch(ferry::ferry ROOT "${root}" LIBRARIES ${libraries} CUDA_HEADERS ${cuda_headers})
  ferry_check_project_at_end(TORCH_ROOT "${root}" LIBRARIES ${arg_LIBRARIES}
    HINT "add Ferry with FetchContent, which builds it with the project's own.")
  if(NOT ferry_FIND_QUIETLY)
    message(STATUS "Ferry ${ferry_VERSION} with libtorch ${arg_TORCH_KIND}: ${root}")
  endif()
endfunction()
