# What `cmake --install` copies, and the target `archive`, which packs the same with CPack.
# The code looks for bin/, lib/ and share/ side by side, so GNUInstallDirs has no say.

# In the mirror of a clone on a slow drive these are links, which install() would copy as links.
function(ferry_install_source name destination)
  file(REAL_PATH "${PROJECT_SOURCE_DIR}/${name}" path)
  if(IS_DIRECTORY "${path}")
    install(DIRECTORY "${path}" DESTINATION "${destination}")
  else()
    install(FILES "${path}" DESTINATION "${destination}")
  endif()
endfunction()

# A parent project gets only what its own programs need to run.
set(binaries "")
foreach(target ferry_opencv ferry_shared)
  if(TARGET ${target})
    list(APPEND binaries ${target})
  endif()
endforeach()
if(PROJECT_IS_TOP_LEVEL)
  ferry_list_binaries("${PROJECT_SOURCE_DIR}/apps" binaries)
endif()

# One RPATH serves the build tree too. Otherwise CMake would pad that one with empty entries, which
# the loader takes for the working directory.
foreach(target IN LISTS binaries)
  # conda's libtorch shares its folder with libraries that would displace the distribution's.
  set(run_path "$ORIGIN/../lib")
  ferry_links(${target} ferry_libtorch needs_libtorch)
  if(needs_libtorch)
    set(run_path ${FERRY_BUNDLE_RPATH} ${FERRY_TORCH_LIBRARY_FOLDERS})
    list(REMOVE_DUPLICATES run_path)
  endif()
  set_target_properties(${target} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON
    INSTALL_RPATH "${run_path}")
endforeach()

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME ferry)
install(TARGETS ${binaries} RUNTIME DESTINATION bin LIBRARY DESTINATION lib)
ferry_install_source(configs share/ferry)
# By name, since people keep datasets of their own in data/.
ferry_install_source(data/mnist share/ferry/data)
ferry_install_source(data/README.md share/ferry/data)
ferry_install_source(LICENSE share/doc/ferry)
if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

ferry_install_source(README.md share/doc/ferry)
ferry_install_source(docs share/doc/ferry)
set(build_name "no-torch")
if(FERRY_WITH_TORCH)
  file(GLOB examples CONFIGURE_DEPENDS examples/CMakeLists.txt examples/*.cpp examples/*.py examples/*.yaml)
  install(FILES ${examples} DESTINATION share/ferry/examples)
  foreach(name IN LISTS FERRY_PUBLIC_HEADERS)
    cmake_path(GET name PARENT_PATH folder)
    install(FILES "lib/ferry/${name}" DESTINATION "include/ferry/${folder}")
  endforeach()

  set(generated "${PROJECT_BINARY_DIR}/package-files")
  list(TRANSFORM FERRY_TORCH_LIBRARIES REPLACE ".+" "\"\\0\"" OUTPUT_VARIABLE quoted_torch_libraries)
  list(JOIN quoted_torch_libraries "\n    " quoted_torch_libraries)
  list(JOIN FERRY_LIBRARY_VERSIONS " " library_versions)
  configure_file(cmake/package/ferry-config.cmake.in "${generated}/ferry-config.cmake" @ONLY)
  include(CMakePackageConfigHelpers)
  write_basic_package_version_file("${generated}/ferry-config-version.cmake" COMPATIBILITY AnyNewerVersion)
  install(FILES "${generated}/ferry-config.cmake" "${generated}/ferry-config-version.cmake"
    cmake/package/Consumer.cmake cmake/package/Import.cmake cmake/package/LibtorchSearch.cmake
    cmake/package/Targets.cmake
    DESTINATION lib/cmake/ferry)

  block()
    set(TORCH_VERSION "${FERRY_TORCH_VERSION}")
    set(CUDA_MAJOR "${cuda_major}")
    set(LINK ../libtorch)
    configure_file(cmake/bundle/use-torch.sh "${generated}/ferry-use-torch" @ONLY)
  endblock()
  install(PROGRAMS "${generated}/ferry-use-torch" DESTINATION bin)

  set(build_name "torch${FERRY_TORCH_VERSION}-cpu")
  if(FERRY_WITH_CUDA)
    set(build_name "torch${FERRY_TORCH_VERSION}-cuda${cuda_major}")
  endif()
endif()

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME "ferry-${PROJECT_VERSION}-${build_name}-${CMAKE_SYSTEM_PROCESSOR}")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_SOURCE_IGNORE_FILES "/\\.git/" "^${PROJECT_SOURCE_DIR}/(build[^/]*|runs)(/|$)")
include(CPack)
# CPack's own `package` would build the tests first.
add_custom_target(archive COMMAND "${CMAKE_CPACK_COMMAND}" -C $<CONFIG> DEPENDS ${binaries}
  WORKING_DIRECTORY "${PROJECT_BINARY_DIR}" VERBATIM)
