// Files that a Python script makes with PIL or torchvision, for Ferry's results to be held against.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <sstream>
#include <string>
#include <vector>

#include <ferry/base/files.h>
#include <ferry/base/random.h>
#include <ferry/base/text.h>
#include <ferry/image/image.h>
#include <ferry/platform/process.h>

#include "support/test.h"

namespace ferry::test {

inline std::vector<uint8_t> read_bytes(const std::filesystem::path& file) {
  const std::string bytes = read_file(file);
  return {bytes.begin(), bytes.end()};
}

class References {
 public:
  // The script is given a folder to fill and then `arguments`, and prints a line for each case.
  explicit References(const std::string& script, const std::vector<std::string>& arguments) {
    const char* python = std::getenv("FERRY_PYTHON");
    if (python == nullptr || *python == '\0') return;
    std::vector<std::string> words{python, script, folder_.path()};
    words.insert(words.end(), arguments.begin(), arguments.end());
    const ChildResult child = run_child(words, {.timeout_seconds = 500});
    if (child.err.find("ModuleNotFoundError") != std::string::npos) return;
    INFO(child.err);
    REQUIRE(child.ok());
    for (const std::string_view line : split(trim(child.out), '\n')) lines.emplace_back(line);
  }

  explicit operator bool() const { return !lines.empty(); }
  std::vector<uint8_t> bytes(const std::string& name) const { return read_bytes(folder_ / name); }

  std::vector<std::string> lines;

 private:
  TempDir folder_;
};

constexpr const char* kNeedsPython = "needs FERRY_PYTHON, with PIL and torchvision";

inline std::vector<uint8_t> packed(ImageView image) {
  std::vector<uint8_t> bytes(image.packed_bytes());
  image.copy_to(bytes.data());
  return bytes;
}

inline Rect random_part(Size size, KeyedRandom& random) {
  const auto below = [&](int count) { return static_cast<int>(random.below(count)); };
  const int x = below(size.width);
  const int y = below(size.height);
  return {x, y, 1 + below(size.width - x), 1 + below(size.height - y)};
}

// In grey levels.
struct Difference {
  Difference(const std::vector<uint8_t>& left, const std::vector<uint8_t>& right) {
    REQUIRE(left.size() == right.size());
    const double each = 1 / static_cast<double>(left.size());
    for (size_t i = 0; i < left.size(); ++i) {
      const int apart = std::abs(left[i] - right[i]);
      largest = std::max(largest, apart);
      mean += apart * each;
      if (apart > 0) share += each;
    }
  }

  int largest = 0;
  double mean = 0;
  double share = 0;
};

}  // namespace ferry::test
