#include <ferry/report/mask_folder.h>

#include <ferry/image/encode.h>
#include <ferry/report/overlay.h>
#include <ferry/report/prediction_table.h>

namespace ferry::report {
namespace fs = std::filesystem;

MaskFolder::MaskFolder(fs::path folder, const Dataset& images, size_t classes,
                       std::vector<uint8_t> values)
    : folder_(std::move(folder)), names_(images), values_(std::move(values)) {
  if (values_.empty() && classes == 2) values_ = {0, 255};
  while (values_.size() < classes) values_.push_back(values_.size());
}

std::vector<std::string> MaskFolder::add(const std::string& image, ImageView pixels,
                                         std::span<const uint8_t> classes,
                                         std::string_view probabilities) {
  std::vector<int64_t> counts(values_.size());
  for (const uint8_t index : classes) ++counts.at(index);
  std::vector<uint8_t> values(classes.begin(), classes.end());
  for (uint8_t& value : values) value = values_[value];

  const fs::path name = names_.next_for(image);
  write_with_folder(folder_ / kMasks / name,
                    encode_png(ImageView::packed(values.data(), pixels.size, 1)));
  write_with_folder(folder_ / kOverlays / name, overlay_png(pixels, classes));
  if (!probabilities.empty()) {
    write_with_folder(
        (folder_ / kProbabilities / name).replace_extension(".npy"), probabilities,
        npy_header("<f2", {std::ssize(values_), pixels.size.height, pixels.size.width}));
  }
  std::vector cells{PredictionTable::text((kMasks / name).string())};
  for (const int64_t count : counts) {
    cells.push_back(PredictionTable::fraction(static_cast<double>(count) / classes.size()));
  }
  return cells;
}

}  // namespace ferry::report
