# Writes OUTPUT, the definitions of detail/build_stamp.h, for VERSION and the checkout at SOURCE.
if(EXISTS "${SOURCE}/.git")
  execute_process(COMMAND git -C "${SOURCE}" rev-parse HEAD
    OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
file(CONFIGURE OUTPUT "${OUTPUT}" CONTENT [[
#include <ferry/doctor/detail/build_stamp.h>

const char* ferry::doctor::ferry_version() { return "${VERSION}"; }
const char* ferry::doctor::ferry_commit() { return "${commit}"; }
]])
