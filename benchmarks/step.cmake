# step_profile needs CUPTI, which lies beside the CUDA runtime in NVIDIA's wheels.
if(FERRY_WITH_KERNELS)
  find_file(cupti NAMES libcupti.so.13 PATHS ${FERRY_TORCH_LIBRARY_FOLDERS} NO_DEFAULT_PATH NO_CACHE)
  if(cupti)
    add_executable(step_profile EXCLUDE_FROM_ALL "${CMAKE_CURRENT_LIST_DIR}/step_profile.cpp")
    target_link_libraries(step_profile PRIVATE ferry_models "${cupti}")
  endif()
endif()
