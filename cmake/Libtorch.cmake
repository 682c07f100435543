# Finds libtorch (a wheel, an unpacked zip or a conda prefix) and defines ferry_libtorch.
#
# Torch's own CMake package is not used: it insists on a whole CUDA toolkit, which a wheel does not
# need, and it rewrites the compiler's flags.
set(FERRY_TORCH_ROOT "" CACHE PATH "A libtorch folder, or the torch folder of a PyTorch wheel")

function(ferry_locate_libtorch out)
  if(FERRY_TORCH_ROOT)
    set(places "${FERRY_TORCH_ROOT}")
  else()
    cmake_path(CONVERT "$ENV{CMAKE_PREFIX_PATH}" TO_CMAKE_PATH_LIST prefixes)
    execute_process(COMMAND python3 -c
      "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
      OUTPUT_VARIABLE wheel OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    set(places ${Torch_DIR} ${Torch_ROOT} ${CMAKE_PREFIX_PATH} ${prefixes} $ENV{CONDA_PREFIX} ${wheel})
  endif()
  foreach(place IN LISTS places)
    # Torch_DIR and torch.utils.cmake_prefix_path name folders inside libtorch.
    string(REGEX REPLACE "/share/cmake(/Torch)?/?$" "" place "${place}")
    foreach(root "${place}" "${place}/torch" "${place}/libtorch")
      if(EXISTS "${root}/lib/libtorch_cpu.so" AND EXISTS "${root}/include/ATen")
        cmake_path(ABSOLUTE_PATH root NORMALIZE)
        string(REGEX REPLACE "/+$" "" root "${root}")
        set(${out} "${root}" PARENT_SCOPE)
        return()
      endif()
    endforeach()
  endforeach()
  list(JOIN places ", " places)
  if(places)
    set(places " in ${places}")
  endif()
  message(FATAL_ERROR "Found no libtorch (lib/libtorch_cpu.so with include/ATen)${places}.\n"
    "hint: pass -DFERRY_TORCH_ROOT=<folder>, or let `./run build` install one, or pass "
    "-DFERRY_WITH_TORCH=OFF to build only what needs none.")
endfunction()

function(ferry_read_libtorch_version out)
  file(STRINGS "${torch_root}/share/cmake/Torch/TorchConfigVersion.cmake" line
    REGEX "^set\\(PACKAGE_VERSION \"" LIMIT_COUNT 1)
  string(REGEX MATCH "[0-9]+\\.[0-9]+(\\.[0-9]+)?" version "${line}")
  set(${out} "${version}" PARENT_SCOPE)
endfunction()

# A mismatch would otherwise show as pages of undefined symbols, at the end of a long build.
function(ferry_check_libtorch_abi)
  file(STRINGS "${torch_lib}/libc10.so" new_abi REGEX "^_ZN3c10.*__cxx11" LIMIT_COUNT 1)
  if(NOT new_abi)
    message(FATAL_ERROR "The libtorch in ${torch_root} has the old C++ ABI "
      "(_GLIBCXX_USE_CXX11_ABI=0), and the distribution's libraries have the new one.\n"
      "hint: every official build since PyTorch 2.7 has the new one.")
  endif()
  if(CMAKE_CXX_FLAGS MATCHES "_GLIBCXX_USE_CXX11_ABI=0|-stdlib=libc\\+\\+")
    message(FATAL_ERROR "The compiler flag ${CMAKE_MATCH_0} selects a C++ ABI that libtorch does "
      "not have.\nhint: remove it from CXXFLAGS or CMAKE_CXX_FLAGS, and configure with --fresh.")
  endif()
endfunction()

ferry_locate_libtorch(torch_root)
set(torch_lib "${torch_root}/lib")
ferry_check_libtorch_abi()
ferry_read_libtorch_version(FERRY_TORCH_VERSION)
if(FERRY_TORCH_VERSION VERSION_LESS 2.11)
  message(WARNING "Ferry is written for libtorch 2.11 and later; ${torch_root} holds "
    "${FERRY_TORCH_VERSION}, with which it may not compile.")
endif()

add_library(ferry_libtorch INTERFACE)
target_include_directories(ferry_libtorch SYSTEM INTERFACE
  "${torch_root}/include" "${torch_root}/include/torch/csrc/api/include")
# libtorch's include folder holds its own fmt, which has no compiled library.
target_compile_definitions(ferry_libtorch INTERFACE AT_PER_OPERATOR_HEADERS FMT_HEADER_ONLY)
target_link_libraries(ferry_libtorch INTERFACE "${torch_lib}/libtorch_cpu.so" "${torch_lib}/libc10.so")
# What libtorch itself needs (the driver, conda's libstdc++) is for the loader to find.
target_link_options(ferry_libtorch INTERFACE LINKER:--allow-shlib-undefined)

set(FERRY_TORCH_LIBRARY_FOLDERS "${torch_lib}")
set(flavour "for the CPU")
if(EXISTS "${torch_lib}/libtorch_cuda.so")
  include(Cuda)
  set(flavour "for CUDA ${cuda_major}")
  # No symbol of libtorch_cuda need be named, yet without it CUDA is "not available".
  target_link_libraries(ferry_libtorch INTERFACE ferry_cudart "${torch_lib}/libc10_cuda.so"
    -Wl,--push-state,--no-as-needed "${torch_lib}/libtorch_cuda.so" -Wl,--pop-state)
endif()
message(STATUS "libtorch ${FERRY_TORCH_VERSION} ${flavour}: ${torch_root}")
