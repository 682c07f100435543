# Chooses libtorch and defines ferry_libtorch.
#
# Torch's own CMake package is not used: it insists on a whole CUDA toolkit, which a wheel does not
# need, and it rewrites the compiler's flags.
set(FERRY_TORCH_ROOT "" CACHE PATH "A libtorch folder, or the torch folder of a PyTorch wheel")
include("${CMAKE_CURRENT_LIST_DIR}/package/LibtorchSearch.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/package/Consumer.cmake")

function(ferry_locate_libtorch out)
  ferry_named_places(places)
  if(NOT FERRY_TORCH_ROOT)
    ferry_likely_places(likely)
    list(APPEND places ${likely})
  endif()
  ferry_list_libtorch(roots ${places})
  if(NOT roots)
    list(JOIN places ", " places)
    if(places)
      set(places " in ${places}")
    endif()
    message(FATAL_ERROR "Found no libtorch (lib/libtorch_cpu.so with include/ATen)${places}.\n"
      "hint: pass -DFERRY_TORCH_ROOT=<folder>, or let `./run build` install one, or pass "
      "-DFERRY_WITH_TORCH=OFF to build only what needs none.")
  endif()
  list(GET roots 0 ${out})
  return(PROPAGATE ${out})
endfunction()

ferry_locate_libtorch(torch_root)
set(torch_lib "${torch_root}/lib")
ferry_identify_libtorch("${torch_root}")
set(FERRY_TORCH_VERSION "${libtorch_version}")
set(FERRY_TORCH_KIND "${libtorch_kind}")
if(libtorch_old_abi)
  message(FATAL_ERROR "The libtorch in ${torch_root} has the old C++ ABI "
    "(_GLIBCXX_USE_CXX11_ABI=0), and the distribution's libraries have the new one.\n"
    "hint: every official build since PyTorch 2.7 has the new one.")
endif()
if(FERRY_TORCH_VERSION VERSION_LESS 2.11)
  message(FATAL_ERROR "Ferry needs libtorch 2.11 or later, but ${torch_root} holds ${FERRY_TORCH_KIND}.\n"
    "hint: pass -DFERRY_TORCH_ROOT=<folder>, or let `./run build` install one.")
endif()
ferry_check_abi_flags(problem)
if(problem)
  message(FATAL_ERROR "${problem}")
endif()

add_library(ferry_libtorch INTERFACE)
target_include_directories(ferry_libtorch SYSTEM INTERFACE
  "${torch_root}/include" "${torch_root}/include/torch/csrc/api/include")
# libtorch's include folder holds its own fmt, which has no compiled library.
target_compile_definitions(ferry_libtorch INTERFACE AT_PER_OPERATOR_HEADERS FMT_HEADER_ONLY)
target_link_libraries(ferry_libtorch INTERFACE "${torch_lib}/libtorch_cpu.so" "${torch_lib}/libc10.so")
# What libtorch itself needs (the driver, conda's libstdc++) is for the loader to find.
target_link_options(ferry_libtorch INTERFACE LINKER:--allow-shlib-undefined)

# libtorch's own files, and those of CUDA that Ferry calls.
set(FERRY_TORCH_LIBRARIES "${torch_lib}/libtorch_cpu.so" "${torch_lib}/libc10.so")
set(FERRY_TORCH_LIBRARY_FOLDERS "${torch_lib}")
set(cuda_major "")
set(cuda_headers "")
if(EXISTS "${torch_lib}/libtorch_cuda.so")
  list(APPEND FERRY_TORCH_LIBRARIES "${torch_lib}/libtorch_cuda.so" "${torch_lib}/libc10_cuda.so")
  include("${CMAKE_CURRENT_LIST_DIR}/Cuda.cmake")
  # No symbol of libtorch_cuda need be named, yet without it CUDA is "not available".
  target_link_libraries(ferry_libtorch INTERFACE ferry_cudart "${torch_lib}/libc10_cuda.so"
    -Wl,--push-state,--no-as-needed "${torch_lib}/libtorch_cuda.so" -Wl,--pop-state)
endif()
message(STATUS "libtorch ${FERRY_TORCH_KIND}: ${torch_root}")
