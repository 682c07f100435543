#include <chrono>
#include <cstdlib>
#include <fstream>
#include <thread>

#include <ferry/base/error.h>
#include <ferry/base/stopwatch.h>

#include "support/support.h"

namespace ferry::test {
namespace fs = std::filesystem;

TempDir::TempDir() {
  std::string pattern = fs::temp_directory_path() / "ferry-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw Error("cannot make " + pattern);
  path_ = pattern;
}

TempDir::~TempDir() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path TempDir::write(const fs::path& name, std::string_view content) const {
  fs::path file = path_ / name;
  fs::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << content;
  return file;
}

fs::path real_data(const fs::path& name) {
  const char* folder = std::getenv("FERRY_TEST_DATA");
  return fs::absolute(fs::path(folder != nullptr ? folder : "../shared/data") / name);
}

std::string input_error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const InputError& error) {
    return std::string(error.what()) + "\nhint: " + error.hint();
  }
  return {};
}

bool comes_true(const std::function<bool()>& condition) {
  for (const Stopwatch waited; waited.seconds() < 120;) {
    if (condition()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return false;
}

bool is_forbidden_skip(std::string_view reason) {
  const char* required = std::getenv("FERRY_REQUIRE_GPU");
  return required != nullptr && std::string_view(required) == "1" &&
         reason.find("GPU") != reason.npos;
}

}  // namespace ferry::test
