#pragma once

#include <filesystem>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <string>

#include <ferry/base/directory.h>
#include <ferry/base/log.h>
#include <ferry/config/write.h>
#include <ferry/run/checkpoint.h>
#include <ferry/run/progress.h>

namespace ferry {

class Saver;

constexpr const char* kRunsFolder = "runs";
constexpr const char* kLastWeightsFile = "model.safetensors";
constexpr const char* kBestWeightsFile = "best.safetensors";
constexpr const char* kHeldOutFile = "held_out.csv";

struct RunOptions {
  /// Empty: a new folder under runs/.
  std::filesystem::path dir;
  /// Carries on from the newest sound checkpoint, or starts afresh where there is none.
  bool resume = false;
  /// Ends a new folder's name.
  std::string name = "run";
  /// Kept in each checkpoint. A resume under other settings is refused with the difference.
  FlatSettings settings;
  KeyTraits traits;
};

// A run's folder, locked, and the checkpoint that a resume would start from.
struct LockedRun {
  // Makes the folder if need be. Throws as RunFolder::check does, or if it is locked already.
  explicit LockedRun(const RunOptions& options);

  Directory directory;
  std::optional<Checkpoint> checkpoint;
};

/// The folder of one run: locked against other processes, and receiving the log, while this lives.
class RunFolder {
 public:
  explicit RunFolder(const RunOptions& options);
  /// For a caller that needs the checkpoint's settings to work out its own. It must call `begin`.
  RunFolder(LockedRun locked, const RunOptions& options);
  ~RunFolder();

  // Writes the first files, and then calls `describe`. With `saves_late` another thread does so,
  // since each file may wait for the disk behind an earlier run's checkpoint.
  void begin(std::function<void()> describe);
  // Throws what `begin` did. Nothing else may be written before this returns.
  void wait_until_begun() const { begun_.get(); }

  /// Throws if `options.dir` cannot be used, and changes nothing.
  static void check(const RunOptions& options);

  const std::filesystem::path& path() const { return directory_.path(); }
  // Every file of the run is written through this.
  const Directory& directory() const { return directory_; }

  // What the run resumes from. Only the first call returns it.
  std::optional<Checkpoint> take_checkpoint();
  // May be called from another thread.
  void save_checkpoint(const Progress& progress, RawTensors tensors) const;
  void append_metrics(const Metrics& metrics) const;
  // Throws if a line of train.log could not be written.
  void check_log() const;
  // From now on, the log goes elsewhere.
  void close_log();

  Saver& saver() { return *saver_; }
  // If set, training starts and ends without waiting for the disk, and the caller must wait.
  bool saves_late = false;

 private:
  void check_resume(const KeyTraits& traits) const;
  void rewind_records(const std::vector<Metrics>& history) const;

  Directory directory_;
  FlatSettings settings_;
  std::optional<Checkpoint> checkpoint_;
  bool has_log_ = true;
  std::shared_future<void> begun_;
  std::unique_ptr<Saver> saver_;
};

}  // namespace ferry
