#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace ferry::test {

// A fresh folder, removed with everything in it.
class TempDir {
 public:
  TempDir();
  ~TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }

  // Makes the file and the folders above it.
  std::filesystem::path write(const std::filesystem::path& name, std::string_view content) const;

 private:
  std::filesystem::path path_;
};

// A file among the real datasets that cannot be committed: under FERRY_TEST_DATA, or else
// ../shared/data. It may not exist. Tests run in the repository's root.
std::filesystem::path real_data(const std::filesystem::path& name);

// The message and hint of the InputError that `action` throws; empty when it throws none.
std::string input_error_of(const std::function<void()>& action);

// Waits for what another thread does. The wait is long enough for a slow and busy machine.
bool comes_true(const std::function<bool()>& condition);

// Whether FERRY_REQUIRE_GPU=1 forbids skipping a test for this reason.
bool is_forbidden_skip(std::string_view reason);

}  // namespace ferry::test
