// One run of a config, as Experiment and a sweep both train it.
#pragma once

#include <filesystem>
#include <functional>

#include <ferry/dist/group.h>
#include <ferry/experiment/settings.h>

namespace ferry {

class SharedParts;

struct RunRequest {
  Settings asked;
  // Ends the name of a new run folder.
  std::string name;
  Group group;
  bool resume = false;
  // The rest is for a trial of a sweep, which also leaves the heat maps out of its report.
  SharedParts* shared = nullptr;
  // Says whether to stop after these epochs, of so many. It must depend on nothing that a resume
  // would change.
  std::function<bool(const std::vector<Metrics>& history, int64_t epochs, const Figure& score)>
      prunes;
};

// Writes the run's last files. It needs no GPU, and any thread may call it.
using FinishRun = std::function<Summary()>;

// Sets `folder` as soon as the run has one.
FinishRun train_run(const RunRequest& request, std::filesystem::path& folder);

}  // namespace ferry
