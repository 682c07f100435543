// What a loader tells about its work.
#pragma once

#include <cstdint>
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
  /// How many JPEGs the GPU has decoded meanwhile.
  int64_t decoded_on_gpu = 0;
  /// How often a sample was not in the cache, and was read from the dataset.
  int64_t reads = 0;
};

/// How many samples have their pixels in each place; the rest are decoded every epoch.
struct CacheUse {
  int64_t gpu = 0;
  int64_t ram = 0;
  int64_t disk = 0;
  int64_t total = 0;
  /// Of those others, how many are kept as compressed files.
  int64_t gpu_files = 0;
  int64_t ram_files = 0;
};

}  // namespace ferry
