#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include <ferry/image/image.h>
#include <ferry/report/picture_files.h>

namespace ferry::report {

// What `ferry predict` writes for a segmenter: a mask and an overlay for each image.
class MaskFolder {
 public:
  // The first is not `masks`, where a dataset keeps its labels.
  static constexpr const char* kMasks = "predicted_masks";
  static constexpr const char* kOverlays = "overlays";
  static constexpr const char* kProbabilities = "probabilities";

  // `values` stand for the classes in the masks. Without them, the indices do, or 0 and 255 for two
  // classes.
  MaskFolder(std::filesystem::path folder, const Dataset& images, size_t classes,
             std::vector<uint8_t> values = {});

  // `pixels` are RGB. `probabilities` is empty, or holds classes x height x width in float16.
  // Returns the image's cells for the table of predictions.
  std::vector<std::string> add(const std::string& image, ImageView pixels,
                               std::span<const uint8_t> classes, std::string_view probabilities);

 private:
  std::filesystem::path folder_;
  PictureNames names_;
  std::vector<uint8_t> values_;
};

}  // namespace ferry::report
