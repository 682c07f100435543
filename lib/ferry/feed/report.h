// What a loader tells about its work.
#pragma once

#include <string>

namespace ferry {

struct SkippedFile {
  std::string name;
  std::string reason;
};

/// Seconds since the loader was made.
struct LoaderTimes {
  /// Summed over the workers: in the dataset and the disk cache; then decoding and cropping.
  double reading = 0;
  double decoding = 0;
  /// Copying pixels to the GPU.
  double uploading = 0;
  /// In `next`, for a batch that the workers had not finished.
  double waiting = 0;
  int workers = 0;
};

}  // namespace ferry
