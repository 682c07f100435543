// A checkpoint is one safetensors file whose metadata holds a format version, the run's progress
// and settings, and a checksum of everything else.
#pragma once

#include <filesystem>
#include <optional>

#include <ferry/formats/safetensors.h>
#include <ferry/run/progress.h>

namespace ferry {

struct Checkpoint {
  Progress progress;
  FlatSettings settings;
  RawTensors tensors;
};

// Throws InputError for a damaged file, and Error for one from a later release.
Checkpoint parse_checkpoint(std::string content, const std::string& shown);

// The checkpoints of one run, ordered by step: clocks under WSL cannot be trusted.
class CheckpointStore {
 public:
  explicit CheckpointStore(std::filesystem::path folder) : folder_(std::move(folder)) {}

  bool empty() const;

  // Damaged ones are named, set aside and passed over.
  std::optional<Checkpoint> load_newest() const;

  // Keeps the one before, and removes the rest.
  void save(const Checkpoint& checkpoint) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace ferry
