// Cross-checks against PyTorch run in the Python that FERRY_PYTHON names.
#pragma once

#include <cstdlib>
#include <string>
#include <vector>

#include <ferry/base/text.h>

#include "support/test.h"

namespace ferry::test {

inline bool has_python() {
  const char* python = std::getenv("FERRY_PYTHON");
  return python != nullptr && *python != '\0';
}

// Whether the script, with these arguments, succeeded.
inline bool run_python(const std::vector<std::string>& words) {
  std::string command = "\"$FERRY_PYTHON\"";
  for (const std::string& word : words) command += " " + shell_quote(word);
  return std::system(command.c_str()) == 0;  // NOLINT(bugprone-command-processor)
}

}  // namespace ferry::test

#define SKIP_WITHOUT_PYTHON() SKIP_UNLESS(ferry::test::has_python(), "FERRY_PYTHON is not set")
