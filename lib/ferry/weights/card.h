// What the files beside some weights say of them: timm's, transformers' or a run's own.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <ferry/image/image.h>

namespace ferry {

// Whatever they do not state is empty.
struct ModelCard {
  // The architecture, by the name that its library has for it.
  std::string architecture;
  // timm and Ferry name a single model. transformers names a family, and the tensors tell its size.
  bool names_family = false;
  // A setting of the family that Ferry's models lack.
  std::string unsupported;
  std::vector<double> mean;
  std::vector<double> std;
  std::optional<Size> size;
  std::optional<double> center_crop;
};

// A file that cannot be understood is an InputError.
ModelCard read_card(const std::filesystem::path& folder);

// Returns the licence that the folder's README.md states, or nothing.
std::string read_licence(const std::filesystem::path& folder);

}  // namespace ferry
