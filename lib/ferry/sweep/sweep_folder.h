// The folder of a sweep. Several processes may use it at once.
#pragma once

#include <optional>

#include <ferry/base/directory.h>
#include <ferry/comparison/comparison.h>
#include <ferry/platform/file_lock.h>
#include <ferry/sweep/plan.h>

namespace ferry {

class SweepFolder {
 public:
  // The first process locks the folder, and checks that it is new or holds this same sweep.
  SweepFolder(const SweepPlan& plan, bool is_first_process);

  const Directory& directory() const { return directory_; }
  std::filesystem::path path_of(const Trial& trial) const { return directory_.path() / trial.name; }

  // Returns nothing if another process is training it.
  std::optional<FileLock> claim(const Trial& trial) const;
  // A trial counts as pruned if the first repeat of its setting was.
  RunRecord record_of(const Trial& trial) const;
  void note_failure(const Trial& trial, const std::string& error) const;
  void note_best(const std::vector<std::string>& runs) const;

 private:
  const SweepPlan& plan_;
  Directory directory_;
};

bool is_sweep_folder(const std::filesystem::path& folder);

// Returns the folders of the best setting's runs. A sweep that has not ended is an InputError.
std::vector<std::filesystem::path> best_runs_of(const std::filesystem::path& sweep);

}  // namespace ferry
