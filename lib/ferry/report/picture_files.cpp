#include <ferry/report/picture_files.h>

#include <fmt/ranges.h>

#include <array>

#include <ferry/base/files.h>
#include <ferry/base/text.h>

namespace ferry::report {
namespace fs = std::filesystem;

static fs::path whole_path(const std::string& image) {
  return fs::absolute(image).lexically_normal();
}

PictureNames::PictureNames(const Dataset& images)
    : base_(whole_path(images.name(0)).parent_path()) {
  for (size_t index = 0; index < images.size(); ++index) {
    while (*whole_path(images.name(index)).lexically_relative(base_).begin() == "..")
      base_ = base_.parent_path();
  }
}

// a.jpg and a.png both want a.png.
fs::path PictureNames::next_for(const std::string& image) {
  const std::string stem = whole_path(image).lexically_relative(base_).replace_extension();
  std::string name = stem + ".png";
  for (int copy = 2; !taken_.insert(ascii_lower(name)).second; ++copy) {
    name = stem + "-" + std::to_string(copy) + ".png";
  }
  return name;
}

void write_with_folder(const fs::path& file, std::string_view content, std::string_view header) {
  std::error_code ignored;
  fs::create_directories(file.parent_path(), ignored);
  write_atomically(file, std::array{header, content});
}

// Version 1 of NumPy's format. Its 10 fixed bytes end with the length of the text, which is 118.
std::string npy_header(std::string_view type, const std::vector<int64_t>& shape) {
  return fmt::format("{}{:<117}\n", std::string_view("\x93NUMPY\1\0\x76\0", 10),
                     fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({},)}}", type,
                                 fmt::join(shape, ", ")));
}

}  // namespace ferry::report
