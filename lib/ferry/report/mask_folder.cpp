#include <ferry/report/mask_folder.h>

#include <fmt/core.h>

#include <algorithm>

#include <ferry/base/files.h>
#include <ferry/base/text.h>
#include <ferry/image/encode.h>
#include <ferry/report/overlay.h>

namespace ferry::report {
namespace {
namespace fs = std::filesystem;

fs::path whole_path(const std::string& image) { return fs::absolute(image).lexically_normal(); }

fs::path common_folder(const std::vector<std::string>& images) {
  fs::path common = whole_path(images.at(0)).parent_path();
  for (const std::string& image : images) {
    while (*whole_path(image).lexically_relative(common).begin() == "..") {
      common = common.parent_path();
    }
  }
  return common;
}

void write_with_folder(const fs::path& file, std::string_view content,
                       std::string_view header = {}) {
  std::error_code ignored;
  fs::create_directories(file.parent_path(), ignored);
  write_atomically(file, std::array{header, content});
}

// Version 1 of NumPy's format. Its 10 fixed bytes end with the length of the text, which is 118.
std::string npy_header(size_t classes, Size size) {
  return fmt::format(
      "{}{:<117}\n", std::string_view("\x93NUMPY\1\0\x76\0", 10),
      fmt::format("{{'descr': '<f2', 'fortran_order': False, 'shape': ({}, {}, {})}}", classes,
                  size.height, size.width));
}

}  // namespace

MaskFolder::MaskFolder(fs::path folder, const std::vector<std::string>& images, size_t classes,
                       std::vector<uint8_t> values)
    : folder_(std::move(folder)), base_(common_folder(images)), values_(std::move(values)) {
  if (values_.empty() && classes == 2) values_ = {0, 255};
  while (values_.size() < classes) values_.push_back(values_.size());
}

void MaskFolder::add(const std::string& image, ImageView pixels, std::span<const uint8_t> classes,
                     std::string_view probabilities, PredictionTable& table) {
  std::vector<int64_t> counts(values_.size());
  for (const uint8_t index : classes) ++counts.at(index);
  std::vector<uint8_t> values(classes.begin(), classes.end());
  for (uint8_t& value : values) value = values_[value];

  const fs::path name = free_name(image);
  write_with_folder(folder_ / kMasks / name,
                    encode_png(ImageView::packed(values.data(), pixels.size, 1)));
  write_with_folder(folder_ / kOverlays / name, overlay_png(pixels, classes));
  if (!probabilities.empty()) {
    write_with_folder((folder_ / kProbabilities / name).replace_extension(".npy"), probabilities,
                      npy_header(values_.size(), pixels.size));
  }
  std::vector cells{PredictionTable::text((kMasks / name).string())};
  for (const int64_t count : counts) {
    cells.push_back(PredictionTable::fraction(static_cast<double>(count) / classes.size()));
  }
  table.add(image, cells);
}

// a.jpg and a.png both want a.png.
fs::path MaskFolder::free_name(const std::string& image) {
  const std::string stem = whole_path(image).lexically_relative(base_).replace_extension();
  std::string name = stem + ".png";
  for (int copy = 2; !taken_.insert(ascii_lower(name)).second; ++copy) {
    name = stem + "-" + std::to_string(copy) + ".png";
  }
  return name;
}

}  // namespace ferry::report
