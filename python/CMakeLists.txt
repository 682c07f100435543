# The package `ferry`, in python/ of the build folder. Its native part links no libtorch, and uses
# only Python's stable ABI, so that one build serves any PyTorch on Python 3.10 or later.
set(Python_EXECUTABLE "${FERRY_PYTHON}")
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
if(NOT nanobind_DIR)
  execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_DIR OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endif()
find_package(nanobind CONFIG REQUIRED)

# clang-tidy looks for its settings beside the unit that it checks, which lies in the build.
configure_file(.clang-tidy .clang-tidy COPYONLY)

set(package "${CMAKE_CURRENT_BINARY_DIR}/ferry")
ferry_glob_sources(sources)
nanobind_add_module(ferry_python BACKEND_MODULE nanobind_backend NB_SUPPRESS_WARNINGS ${sources})
ferry_compile_together(ferry_python)
set_target_properties(ferry_python PROPERTIES OUTPUT_NAME _native
  LIBRARY_OUTPUT_DIRECTORY "$<1:${package}/lib>")
target_include_directories(ferry_python PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(ferry_python PRIVATE ferry_loader_device ferry_data ferry_formats)
# With a runtime of its own, it works beside a framework that has another version of CUDA.
if(FERRY_WITH_KERNELS)
  cmake_path(GET FERRY_NVCC PARENT_PATH folder)
  find_library(FERRY_CUDART_STATIC cudart_static PATHS "${folder}/../lib" "${folder}/../lib64"
    NO_DEFAULT_PATH REQUIRED)
  target_link_options(ferry_python PRIVATE
    "LINKER:--whole-archive,${FERRY_CUDART_STATIC},--no-whole-archive")
  target_link_libraries(ferry_python PRIVATE rt ${CMAKE_DL_LIBS})
endif()
target_link_options(ferry_python PRIVATE LINKER:--as-needed
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map")

file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/ferry"
  ferry/*.py ferry/*.pyi ferry/py.typed)
file(MAKE_DIRECTORY "${package}/lib" "${package}/_graphs")
foreach(name IN LISTS scripts)
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/ferry/${name}" "${package}/${name}" SYMBOLIC)
endforeach()
# These lie where the native part looks for them.
file(CREATE_LINK "${PROJECT_BINARY_DIR}/share" "${package}/share" SYMBOLIC)
file(CREATE_LINK "${PROJECT_BINARY_DIR}/bin" "${package}/bin" SYMBOLIC)
if(TARGET ferry_opencv)
  add_dependencies(ferry_python ferry_opencv)
  file(CREATE_LINK "${PROJECT_BINARY_DIR}/lib/libferry_opencv.so" "${package}/lib/libferry_opencv.so" SYMBOLIC)
endif()
