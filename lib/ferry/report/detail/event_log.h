#pragma once

#include <filesystem>
#include <span>

#include <ferry/base/files.h>
#include <ferry/run/progress.h>

namespace ferry::report {

// A run's one TensorBoard file, with a step for each epoch.
class EventLog {
 public:
  // Replaces those of the run's earlier processes, so that no epoch appears twice.
  explicit EventLog(const std::filesystem::path& folder);

  // Adds the epochs that it has not seen, taking the last to have ended just now.
  void catch_up(std::span<const Metrics> history);

 private:
  void append(std::string_view bytes) const;

  std::filesystem::path path_;
  FileDescriptor file_;
  size_t written_ = 0;
};

}  // namespace ferry::report
