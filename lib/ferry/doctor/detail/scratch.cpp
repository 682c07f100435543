#include <ferry/doctor/detail/scratch.h>

#include <cerrno>
#include <cstdlib>

#include <ferry/base/files.h>

namespace ferry::doctor {

Scratch::Scratch(const std::filesystem::path& parent) {
  std::error_code ignored;
  std::filesystem::create_directories(parent, ignored);
  std::string pattern = parent / "ferry-bench-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw_file_error("write in", parent, errno);
  path_ = pattern;
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace ferry::doctor
