#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include <ferry/base/files.h>
#include <ferry/base/log.h>
#include <ferry/run/checkpoint.h>
#include <ferry/run/progress.h>

namespace ferry {

struct RunOptions {
  /// Empty: a new folder under runs/, or with `resume` the newest one with the same settings.
  std::filesystem::path dir;
  /// Carries on from the newest sound checkpoint, or starts afresh where there is none.
  bool resume = false;
  /// Ends a new folder's name.
  std::string name = "run";
  /// Kept in each checkpoint. A resume under other settings is refused with the difference.
  FlatSettings settings;
};

/// The folder of one run: locked against other processes, and receiving the log, while this lives.
class RunFolder {
 public:
  explicit RunFolder(const RunOptions& options);

  /// Throws if `options.dir` cannot be used, and changes nothing.
  static void check(const RunOptions& options);

  const std::filesystem::path& path() const { return path_; }

  // What the run resumes from. Only the first call returns it.
  std::optional<Checkpoint> take_checkpoint();
  // May be called from another thread.
  void save_checkpoint(const Progress& progress, RawTensors tensors) const;
  void append_metrics(const Metrics& metrics) const;

 private:
  void lock();
  void load_checkpoint();
  void rewind_records() const;

  std::filesystem::path path_;
  FlatSettings settings_;
  FileDescriptor lock_;
  std::optional<Checkpoint> checkpoint_;
  std::optional<log::ToFile> log_;
};

}  // namespace ferry
