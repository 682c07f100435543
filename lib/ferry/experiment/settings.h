// Everything that a config can ask for. resolve.h works out what its `auto` values come to.
#pragma once

#include <optional>
#include <string>

#include <ferry/config/config.h>
#include <ferry/config/write.h>
#include <ferry/data/source.h>
#include <ferry/run/progress.h>
#include <ferry/tasks/task_type.h>
#include <ferry/text/text_model.h>

namespace ferry {

struct Settings {
  std::string task = "classification";
  TaskOptions task_options;
  int64_t seed = 0;
  std::string device = "auto";
  ModelOptions model;
  std::string weights;
  std::vector<std::string> freeze;
  bool linear_probe = false;
  Choice dataset;
  SourceOptions source;
  LoaderOptions loader;
  OptimizerOptions optimizer;
  double layer_decay = 1;
  double head_factor = 1;
  TrainOptions train;
  // Unset: what is free less some headroom under WSL, and no cap elsewhere.
  std::optional<double> gpu_memory_gib;
  std::string run_dir;
  // No key sets this: it is the size of the run's group.
  int processes = 1;
  int max_tokens = 128;
  // No key sets this either. For a model that reads text, it comes from the weights or the run.
  std::shared_ptr<const TextModel> text_model;

  const TaskType& task_type() const { return *task_types().at(task); }
  // Otherwise the task or its loss is the user's own code.
  bool has_built_in_loss() const {
    return task_type().traits.is_built_in && !task_options.has_registered_loss;
  }
};

void declare(Keys& keys, Settings& settings);

// Every `auto` stays open.
Settings read_settings(const Config& config);

// The entry of a run's settings that holds its text model's fingerprint.
constexpr const char* kTextModelKey = "dataset.tokenizer_and_config";

// Returns them as a run records them, and as a resume compares them.
FlatSettings flat_settings(Settings settings);
KeyTraits key_traits(Settings settings);

}  // namespace ferry
