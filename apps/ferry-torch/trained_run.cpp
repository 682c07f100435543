#include <algorithm>

#include <ferry/base/error.h>
#include <ferry/platform/windows_path.h>
#include <ferry/report/json.h>
#include <ferry/tensor/gpu.h>
#include <ferry/tensor/state.h>

#include "trained_run.h"

namespace ferry::cli {
namespace fs = std::filesystem;

RunChoice::RunChoice(Arguments& arguments) {
  arguments.required("run", folder, "The folder that `train` wrote");
  arguments.flag("--best", best, "Use the best epoch's weights, and not the last one's");
}

TrainedRun::TrainedRun(const RunChoice& choice, const std::vector<std::string>& overrides) {
  const fs::path folder = user_path(choice.folder);
  std::error_code ignored;
  for (const char* name : {"config.yaml", "summary.json"}) {
    if (fs::is_regular_file(folder / name, ignored)) continue;
    throw InputError(folder.string() + " is not a run's folder: it has no " + name,
                     "name the folder that `train` wrote, such as one of those under runs/");
  }
  weights = folder / (choice.best ? "best.safetensors" : "model.safetensors");
  if (!fs::is_regular_file(weights, ignored)) {
    throw InputError(folder.string() + " has no " + weights.filename().string() + " yet",
                     "wait for its first checkpoint, or carry it on with --resume");
  }
  classes = report::read_classes(folder / "summary.json");

  std::vector<std::string> changes = overrides;
  for (const std::string change : {"device=auto", "data.cache=off", "train.cuda_graph=false"}) {
    if (!sets_key(overrides, change.substr(0, change.find('=')))) changes.push_back(change);
  }
  settings = read_settings(Config::load(folder / "config.yaml", changes));
  if (!sets_key(overrides, "train.precision") && (settings.device == "cpu" || !gpu_available())) {
    settings.train.precision = Precision::fp32;
  }
  const LoaderOptions& loader = settings.loader;
  if (!loader.image_size || !loader.channels || !loader.mean || !loader.std ||
      !loader.center_crop || !loader.intensity_range || loader.augment.crop == Crop::automatic) {
    throw InputError(
        "the preprocessing of " + folder.string() + " has a value that is `auto`",
        "restore the config.yaml that the run wrote, and override nothing with `auto`");
  }
}

Model TrainedRun::load_model() const {
  Model model = make_model(settings.model, model_shape(settings, classes.size()));
  const TensorFile saved = read_safetensors(weights);
  try {
    restore(model.state(), saved.tensors);
  } catch (const InputError& misfit) {
    throw InputError(
        weights.string() + " does not fit the run's model: " + misfit.what(),
        "leave the `model` keys, the channels and the classes as they were in training");
  }
  model.set_training(false);
  return model;
}

bool sets_key(const std::vector<std::string>& overrides, const std::string& key) {
  return std::ranges::any_of(overrides, [&](auto& word) { return word.starts_with(key + "="); });
}

}  // namespace ferry::cli
