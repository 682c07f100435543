#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <ferry/data/dataset.h>

namespace ferry {

class Keys;

enum class Stage { automatic, ext4, tmpfs, off };

struct SourceOptions {
  /// A folder, an archive, a CSV list, a Windows path or a known dataset's name. Empty: the
  /// bundled digits.
  std::string root;
  /// The share held out where the data has no validation split; 0 means none.
  double val_fraction = 0.1;
  Stage stage = Stage::automatic;
  /// Decides the held-out split.
  uint64_t seed = 0;
  /// How many requests are kept in flight to a slow drive.
  int stage_threads = 16;
};

/// Names the keys of the `data` section that fill `options`, all but the seed.
void declare(Keys& keys, SourceOptions& options);

struct Source {
  std::shared_ptr<const Dataset> train;
  /// Null where there is no validation.
  std::shared_ptr<const Dataset> val;
  std::vector<std::string> classes;
  /// The root as it should be written to repeat the run from any folder.
  std::string root;
  /// Where the data is read from: `ext4`, `tmpfs` or `off`.
  std::string stage;
  /// Of the samples' names and labels in both splits; equal whatever the staging.
  uint64_t fingerprint = 0;
};

/// Recognises the layout, lists the samples and logs what it found and what it stages where, and
/// why. Copying goes on in the background, for as long as the datasets live.
Source open_source(const SourceOptions& options);

}  // namespace ferry
