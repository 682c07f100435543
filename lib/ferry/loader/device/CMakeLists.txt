# It needs no libtorch, so that the Python loader can use it with any.
ferry_module(loader_device USES loader_host kernels LINKS ferry_doctor)
if(FERRY_WITH_CUDA)
  target_link_libraries(ferry_loader_device PUBLIC ferry_cudart)
endif()
