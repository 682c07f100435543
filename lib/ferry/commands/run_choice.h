#pragma once

#include <string>
#include <vector>

#include <ferry/base/log.h>
#include <ferry/command_line/command.h>
#include <ferry/evaluate/trained_model.h>
#include <ferry/platform/windows_path.h>
#include <ferry/sweep/sweep_folder.h>

namespace ferry::cli {

// The arguments that the commands on a trained run share.
class RunChoice {
 public:
  explicit RunChoice(Arguments& arguments) {
    arguments.required("run", folder_,
                       "The folder that `train` wrote; or a sweep's, for its best setting");
    arguments.flag("--best", best_, "Use the best epoch's weights, and not the last one's");
  }

  TrainedModel open(const std::vector<std::string>& overrides) const {
    const std::filesystem::path folder = user_path(folder_);
    const auto epoch = best_ ? TrainedModel::Epoch::best : TrainedModel::Epoch::last;
    const std::vector runs = is_sweep_folder(folder) ? best_runs_of(folder) : std::vector{folder};
    if (runs.size() > 1)
      log::info("ensemble   the " + std::to_string(runs.size()) +
                " runs of the sweep's best setting");
    TrainedModel model(runs[0], epoch, overrides);
    for (size_t at = 1; at < runs.size(); ++at) model.add_member({runs[at], epoch, overrides});
    return model;
  }

 private:
  std::string folder_;
  bool best_ = false;
};

}  // namespace ferry::cli
