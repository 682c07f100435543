#pragma once

#include <filesystem>
#include <set>
#include <span>
#include <string>
#include <vector>

#include <ferry/image/image.h>
#include <ferry/report/prediction_table.h>

namespace ferry::report {

// What `ferry predict` writes for a segmenter: a mask and an overlay for each image, and a table.
class MaskFolder {
 public:
  // The first is not `masks`, where a dataset keeps its labels.
  static constexpr const char* kMasks = "predicted_masks";
  static constexpr const char* kOverlays = "overlays";
  static constexpr const char* kProbabilities = "probabilities";

  // The files keep their images' paths below the folder that holds all of `images`. `values`
  // stand for the classes in the masks. Without them, the indices do, or 0 and 255 for two classes.
  MaskFolder(std::filesystem::path folder, const std::vector<std::string>& images, size_t classes,
             std::vector<uint8_t> values = {});

  // `pixels` are RGB. `probabilities` is empty, or holds classes x height x width in float16.
  void add(const std::string& image, ImageView pixels, std::span<const uint8_t> classes,
           std::string_view probabilities, PredictionTable& table);

 private:
  std::filesystem::path free_name(const std::string& image);

  std::filesystem::path folder_;
  std::filesystem::path base_;
  std::vector<uint8_t> values_;
  // In lower case, since a Windows drive tells no more apart.
  std::set<std::string> taken_;
};

}  // namespace ferry::report
