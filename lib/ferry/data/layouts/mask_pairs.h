#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <ferry/staging/file_list.h>

namespace ferry::detail {

struct MaskPair {
  uint32_t image = 0;
  std::optional<uint32_t> mask;
  // The folder that the two share once words such as "images" and "annot" are left out, folded:
  // "train" for both train/images and trainannot.
  std::string place;
};

struct MaskRules {
  // Where folders are named from.
  std::string base;
  // Unset: told by their names.
  std::optional<std::string> image_folder;
  std::optional<std::string> mask_folder;
  // Empty: found out.
  std::string suffix;
  // If set, these name the folders of masks and of images that lie side by side in each split, and
  // the folders to leave out.
  std::string folder_name;
  std::optional<std::string> image_name;
  std::vector<std::string> other_names;
};

// Returns each name without the start and the end that all share: 21 for 21_training.
std::vector<std::string> varying_parts(std::vector<std::string> stems);

// Every image, in the files' order, with its mask where exactly one fits. Fills in `rules.suffix`.
std::vector<MaskPair> pair_masks(const FileList& files, MaskRules& rules);

}  // namespace ferry::detail
