#include <ferry/experiment/shared_parts.h>

#include <ferry/base/text.h>
#include <ferry/experiment/run_data.h>
#include <ferry/models/entry.h>
#include <ferry/platform/overlap.h>
#include <ferry/platform/windows_path.h>
#include <ferry/tensor/gpu.h>
#include <ferry/tensor/state.h>

namespace ferry {
namespace {

FlatSettings model_key_of(const ResolvedSettings& settings) {
  FlatSettings key = flat_settings(settings);
  std::erase_if(key, [](const auto& entry) {
    return !entry.first.starts_with("model.") &&
           !is_one_of(entry.first, {"seed", "device", "data.image_size", "data.channels"});
  });
  key["outputs"] =
      c10::str(settings.shape.classes, settings.model.channels_last, join(settings.classes));
  return key;
}

}  // namespace

Source SharedParts::open(const Settings& asked) {
  if (asked.dataset.is_chosen()) {
    is_data_checked_ = false;
    return open_samples(asked);
  }
  SourceOptions options = asked.source;
  FlatSettings key = write_flat([&](Keys& keys) { declare(keys, options); });
  for (const char* of_split : {"val_fraction", "val_every_class", "split_seed", "folds", "fold"})
    key.erase(of_split);
  key["task"] = c10::str(asked.task, options.text);
  if (!data_ || key != data_key_) {
    cache->clear();
    data_.reset();
    is_data_checked_ = false;
    if (!options.root.empty()) keep_cache_outside("the dataset", user_path(options.root));
    data_.emplace(options);
    data_key_ = key;
  }
  return data_->split(options);
}

void SharedParts::check_data_once(const std::function<void()>& check) {
  if (!is_data_checked_) check();
  is_data_checked_ = true;
}

const Weights& SharedParts::weights(const Settings& asked) {
  if (const std::string key = asked.model.name + '\n' + asked.weights; key != weights_key_) {
    weights_ = open_weights(asked.weights, asked.model.name);
    weights_key_ = key;
  }
  return weights_;
}

Model SharedParts::model(const ResolvedSettings& settings, const std::function<Model()>& make) {
  const FlatSettings key = model_key_of(settings);
  if (start_ && start_->key == key) {
    start_->state.restore(start_->model.state());
    // The first copy was made before the model moved to its device.
    if (!std::exchange(start_->is_reused, true)) start_->state = Backup(start_->model.state());
    restore_generators(at::kCPU, start_->generators);
    for (const auto& [name, parameter] : start_->model.parameters())
      parameter.mutable_grad().reset();
    return start_->model;
  }
  start_.reset();
  Model model = make();
  // A user's own module may have state that Ferry cannot see.
  if (model_entry(settings.model.name).is_built_in) {
    start_ = {key, model, Backup(model.state()), snapshot_generators(at::kCPU)};
  }
  return model;
}

std::shared_ptr<TrainStep>* SharedParts::step(const ResolvedSettings& settings) {
  if (!start_) return nullptr;
  // A step is given its batches and its rate. Whatever else differs may have gone into its graph.
  FlatSettings key = flat_settings(settings);
  std::erase_if(key, [](const auto& entry) {
    return entry.first.starts_with("schedule.") ||
           is_one_of(entry.first, {"run.dir", "optimizer.lr", "train.epochs", "data.fold",
                                   "data.split_seed", "data.mean", "data.std"});
  });
  if (std::exchange(start_->step_key, key) != key) start_->step.reset();
  // The user's own loss may have state that Ferry cannot see.
  return settings.has_built_in_loss() && !settings.linear_probe ? &start_->step : nullptr;
}

std::optional<Model> SharedParts::spare_model(const ResolvedSettings& settings) {
  if (!start_) return std::nullopt;
  start_->step.reset();
  return start_->key == model_key_of(settings) ? std::optional(start_->model) : std::nullopt;
}

bool SharedParts::release() {
  start_.reset();
  const bool had_samples = cache->clear();
  release_gpu_cache();
  return had_samples;
}

}  // namespace ferry
