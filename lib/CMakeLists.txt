ferry_add_folders("${CMAKE_CURRENT_SOURCE_DIR}/ferry" ${FERRY_MODULES})

# Programs look for shipped files beside themselves, as they do once installed.
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/share/ferry")
foreach(folder configs data)
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/${folder}" "${PROJECT_BINARY_DIR}/share/ferry/${folder}" SYMBOLIC)
endforeach()

# A parent project's programs lie wherever it likes.
if(NOT PROJECT_IS_TOP_LEVEL)
  set_property(SOURCE ferry/base/locations.cpp TARGET_DIRECTORY ferry_base APPEND PROPERTY
    COMPILE_DEFINITIONS "FERRY_BUILD_FOLDER=\"${PROJECT_BINARY_DIR}\"")
endif()
