# Defines ferry_libtorch from FERRY_TORCH_ROOT, and FERRY_WITH_CUDA.
set(FERRY_TORCH_ROOT "" CACHE PATH "A libtorch folder, or the torch folder of a PyTorch wheel")
cmake_path(GET FERRY_TORCH_ROOT PARENT_PATH site_packages)
set(torch_lib "${FERRY_TORCH_ROOT}/lib")

add_library(ferry_libtorch INTERFACE)
target_include_directories(ferry_libtorch SYSTEM INTERFACE
  "${FERRY_TORCH_ROOT}/include" "${FERRY_TORCH_ROOT}/include/torch/csrc/api/include")
# libtorch's include folder holds its own fmt, which has no compiled library.
target_compile_definitions(ferry_libtorch INTERFACE AT_PER_OPERATOR_HEADERS FMT_HEADER_ONLY)
target_link_libraries(ferry_libtorch INTERFACE "${torch_lib}/libtorch_cpu.so" "${torch_lib}/libc10.so")

set(FERRY_WITH_CUDA OFF)
if(EXISTS "${torch_lib}/libtorch_cuda.so")
  set(FERRY_WITH_CUDA ON)
  set(FERRY_WITH_KERNELS ON)
  set(cuda_root "${site_packages}/nvidia/cu13")
  set(CMAKE_CUDA_RUNTIME_LIBRARY None)
  enable_language(CUDA)

  add_library(ferry_cudart INTERFACE)
  target_include_directories(ferry_cudart SYSTEM INTERFACE "${cuda_root}/include")
  target_link_libraries(ferry_cudart INTERFACE "${cuda_root}/lib/libcudart.so.13")

  add_library(ferry_cudnn INTERFACE)
  target_include_directories(ferry_cudnn SYSTEM INTERFACE "${site_packages}/nvidia/cudnn/include")
  target_link_libraries(ferry_cudnn INTERFACE "${site_packages}/nvidia/cudnn/lib/libcudnn.so.9")

  # No symbol of libtorch_cuda need be named, yet without it CUDA is "not available".
  target_link_libraries(ferry_libtorch INTERFACE ferry_cudart "${torch_lib}/libc10_cuda.so"
    -Wl,--push-state,--no-as-needed "${torch_lib}/libtorch_cuda.so" -Wl,--pop-state)
endif()
