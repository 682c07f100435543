#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <string_view>

#include <ferry/data/dataset.h>

namespace ferry::report {

// Names a PNG file for each of some images, by its path below the folder that holds them all.
class PictureNames {
 public:
  explicit PictureNames(const Dataset& images);

  // Never returns the same name twice.
  std::filesystem::path next_for(const std::string& image);

 private:
  std::filesystem::path base_;
  // In lower case, since a Windows drive tells no more apart.
  std::set<std::string> taken_;
};

void write_with_folder(const std::filesystem::path& file, std::string_view content,
                       std::string_view header = {});

// Returns what comes before the values in a file for numpy.load. `type` is such as "<f4".
std::string npy_header(std::string_view type, const std::vector<int64_t>& shape);

}  // namespace ferry::report
