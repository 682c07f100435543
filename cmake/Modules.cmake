# ferry_module(NAME USES modules... [LINKS libraries...] [EXCLUDE files...])
#
# Makes ferry_NAME from the sources under the current folder. So that callers need no #ifdef, a
# file under cuda/ is built only with a CUDA libtorch and one under no_cuda/ only without; one
# under nvcc/ is built only with Ferry's own kernels and one under no_nvcc/ only without.
function(ferry_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;LINKS;EXCLUDE")
  ferry_glob_sources(sources)
  if(arg_EXCLUDE)
    list(REMOVE_ITEM sources ${arg_EXCLUDE})
  endif()
  if(NOT PROJECT_IS_TOP_LEVEL)
    ferry_compile_with_nvcc(sources)
  endif()
  list(TRANSFORM arg_USES PREPEND ferry_)
  add_library(ferry_${name} STATIC ${sources})
  ferry_compile_together(ferry_${name})
  if(NOT name IN_LIST FERRY_HOT_MODULES)
    target_compile_options(ferry_${name} PRIVATE $<$<CONFIG:Release>:-O1>)
  endif()
  if(NOT PROJECT_IS_TOP_LEVEL)
    # CMake cannot tell that from nvcc's objects alone.
    set_target_properties(ferry_${name} PROPERTIES LINKER_LANGUAGE CXX)
  endif()
  target_include_directories(ferry_${name} PUBLIC "${PROJECT_SOURCE_DIR}/lib")
  target_link_libraries(ferry_${name} PUBLIC ${arg_USES} PRIVATE ${arg_LINKS})
endfunction()

# Most of the time to compile a file goes into its headers, so a target's C++ sources are compiled as
# one unit. A name that is private to one of them must therefore be unique in the target.
function(ferry_compile_together target)
  get_target_property(kernels ${target} SOURCES)
  list(FILTER kernels INCLUDE REGEX "[.]cu$")
  if(kernels)
    return()
  endif()
  # With relative paths, every clone shares ccache's objects.
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${FERRY_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 0
    UNITY_BUILD_RELOCATABLE ON)
  # GCC takes each of these sources for a header, which should have no anonymous namespace.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endfunction()

function(ferry_glob_sources out)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.cpp *.cu)
  # The loader's two sides are modules of their own, which need no libtorch.
  list(FILTER sources EXCLUDE REGEX "^(host|device)/")
  if(FERRY_WITH_CUDA)
    list(FILTER sources EXCLUDE REGEX "(^|/)no_cuda/")
  else()
    list(FILTER sources EXCLUDE REGEX "(^|/)cuda/")
  endif()
  if(FERRY_WITH_KERNELS)
    list(FILTER sources EXCLUDE REGEX "(^|/)no_nvcc/")
  else()
    list(FILTER sources EXCLUDE REGEX "(^|/)nvcc/|[.]cu$")
  endif()
  set(${out} ${sources} PARENT_SCOPE)
endfunction()

# Adds those of the named folders under PARENT that have a CMakeLists.txt.
function(ferry_add_folders parent)
  file(GLOB_RECURSE lists CONFIGURE_DEPENDS "${parent}/CMakeLists.txt")
  foreach(name IN LISTS ARGN)
    if("${parent}/${name}/CMakeLists.txt" IN_LIST lists)
      add_subdirectory("${parent}/${name}")
    endif()
  endforeach()
endfunction()

# A module uses only those before it. The target of loader/host is ferry_loader_host.
set(FERRY_MODULES base command_line config platform formats image text net staging data augment
  loader/host run report comparison check doctor)
if(FERRY_WITH_TORCH)
  list(APPEND FERRY_MODULES kernels loader/device tensor ops loader optim dist train graph models weights
    tasks experiment evaluate sweep commands)
endif()

# These work on every byte or pixel. The rest only direct the work, so they are optimised less.
set(FERRY_HOT_MODULES base image text staging data augment loader_host check kernels loader)
