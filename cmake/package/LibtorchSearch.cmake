# Finds and identifies a libtorch: a wheel, an unpacked zip or a conda prefix. Both the build and the
# installed package use this file, and the package promises CMake 3.22.

# Where the project says that its libtorch is.
function(ferry_named_places out)
  if(FERRY_TORCH_ROOT)
    set(${out} "${FERRY_TORCH_ROOT}" PARENT_SCOPE)
    return()
  endif()
  cmake_path(CONVERT "$ENV{CMAKE_PREFIX_PATH}" TO_CMAKE_PATH_LIST prefixes)
  set(places ${Torch_DIR} ${Torch_ROOT} $ENV{Torch_ROOT} ${CMAKE_PREFIX_PATH} $ENV{Torch_DIR} ${prefixes})
  list(FILTER places EXCLUDE REGEX "-NOTFOUND$")
  set(${out} "${places}" PARENT_SCOPE)
endfunction()

# Where one may be although nobody said so.
function(ferry_likely_places out)
  execute_process(COMMAND python3 -c
    "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
    OUTPUT_VARIABLE wheel OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  set(places $ENV{CONDA_PREFIX} ${wheel})
  set(${out} "${places}" PARENT_SCOPE)
endfunction()

# Sets `out` to the root of each libtorch in the places that follow it.
function(ferry_list_libtorch out)
  set(roots "")
  foreach(place IN LISTS ARGN)
    # Torch_DIR and torch.utils.cmake_prefix_path name folders inside libtorch.
    string(REGEX REPLACE "/share/cmake(/Torch)?/?$" "" place "${place}")
    foreach(root "${place}" "${place}/torch" "${place}/libtorch")
      if(EXISTS "${root}/lib/libtorch_cpu.so" AND EXISTS "${root}/include/ATen")
        cmake_path(ABSOLUTE_PATH root NORMALIZE)
        string(REGEX REPLACE "/+$" "" root "${root}")
        list(APPEND roots "${root}")
      endif()
    endforeach()
  endforeach()
  list(REMOVE_DUPLICATES roots)
  set(${out} "${roots}" PARENT_SCOPE)
endfunction()

# Sets these variables for the libtorch in ROOT:
#   libtorch_version   2.11.0
#   libtorch_cudart    the file name of its CUDA runtime, or nothing
#   libtorch_old_abi   whether it was built with _GLIBCXX_USE_CXX11_ABI=0
#   libtorch_kind      all three in words; equal for two that can stand in for each other
function(ferry_identify_libtorch root)
  set(version "of an unknown version")
  if(EXISTS "${root}/share/cmake/Torch/TorchConfigVersion.cmake")
    file(STRINGS "${root}/share/cmake/Torch/TorchConfigVersion.cmake" line
      REGEX "^set\\(PACKAGE_VERSION \"" LIMIT_COUNT 1)
    string(REGEX MATCH "[0-9]+\\.[0-9]+(\\.[0-9]+)?" version "${line}")
  endif()

  set(cudart "")
  set(kind "${version} for the CPU")
  if(EXISTS "${root}/lib/libtorch_cuda.so")
    file(STRINGS "${root}/lib/libc10_cuda.so" cudart REGEX "^libcudart.*\\.so\\.[0-9]+$" LIMIT_COUNT 1)
    string(REGEX MATCH "[0-9]+$" major "${cudart}")
    set(kind "${version} for CUDA ${major}")
  endif()

  set(old_abi OFF)
  file(STRINGS "${root}/lib/libc10.so" symbol REGEX "^_ZN3c10.*__cxx11" LIMIT_COUNT 1)
  if(NOT symbol)
    set(old_abi ON)
    string(APPEND kind " with the old C++ ABI")
  endif()

  foreach(name version cudart old_abi kind)
    set(libtorch_${name} "${${name}}" PARENT_SCOPE)
  endforeach()
endfunction()

# Sets `out` to a complaint if this folder's flags select another C++ ABI than libtorch's. That
# would otherwise show as pages of undefined symbols, at the end of a long build.
function(ferry_check_abi_flags out)
  get_directory_property(definitions COMPILE_DEFINITIONS)
  get_directory_property(options COMPILE_OPTIONS)
  set(${out} "" PARENT_SCOPE)
  if("${CMAKE_CXX_FLAGS};${definitions};${options}" MATCHES "_GLIBCXX_USE_CXX11_ABI=0|-stdlib=libc\\+\\+")
    string(CONCAT problem "The compiler flag ${CMAKE_MATCH_0} selects a C++ ABI that libtorch does "
      "not have.\nhint: remove it from CXXFLAGS, CMAKE_CXX_FLAGS or the project, and configure afresh.")
    set(${out} "${problem}" PARENT_SCOPE)
  endif()
endfunction()
