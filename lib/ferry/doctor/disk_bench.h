// `ferry bench FOLDER`: how fast a folder's disk is, beside the cache's.
#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace ferry::doctor {

enum class DiskTest {
  // Operations a second.
  stat,
  small_read,
  small_read_parallel,
  small_write,
  random_read,
  random_write,
  // MiB a second.
  sequential_read,
  sequential_write,
};

struct DiskSpeeds {
  std::filesystem::path folder;
  // Such as "Windows drive C: (9p)".
  std::string mount;
  // Where the write tests ran; empty when there was no safe place.
  std::filesystem::path scratch;
  // Without the tests that could not be run.
  std::map<DiskTest, double> rates;
};

struct DiskBenchOptions {
  // A folder that holds anything may be a dataset, and is only read.
  std::filesystem::path folder;
  // Where to write on that folder's disk. By default the folder itself if it is empty, or else
  // the cache or a temporary folder, if one is on the same mount.
  std::filesystem::path scratch;
  // For each test.
  double seconds = 0.5;
};

struct DiskBench {
  // The size of the small files: the mean of the folder's own, where it has any.
  uint64_t small_file_bytes = 0;
  DiskSpeeds folder, cache;
};

// Reads bypass the page cache. Whatever is written is removed, even after an error or a stop.
DiskBench bench_disk(const DiskBenchOptions& options);

std::string to_text(const DiskBench& bench);

}  // namespace ferry::doctor
