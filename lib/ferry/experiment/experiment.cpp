#include <ferry/experiment/experiment.h>

#include <ferry/experiment/training_run.h>

namespace ferry {

Experiment::Experiment(const Config& config)
    : settings_(std::make_shared<Settings>(read_settings(config))),
      name_(config.file().stem()),
      group_(std::make_shared<Group>()) {}

void Experiment::set_group(const Group& group) { group_ = std::make_shared<Group>(group); }

Summary Experiment::run(bool resume) {
  return train_run({*settings_, name_, *group_, resume}, run_folder_)();
}

}  // namespace ferry
