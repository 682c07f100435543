#include <ferry/experiment/run_parts.h>

#include <fmt/format.h>

#include <set>

#include <ferry/base/log.h>
#include <ferry/base/text.h>
#include <ferry/experiment/layer_rates.h>
#include <ferry/experiment/shared_parts.h>
#include <ferry/models/entry.h>

namespace ferry {
namespace {

bool is_few_photos_from_scratch(const Settings& settings, const RunData& data) {
  constexpr int64_t kPlenty = 50'000;
  return settings.source.target == TargetKind::label && settings.task_type().traits.knows_outputs &&
         model_entry(settings.model.name).is_built_in && settings.weights.empty() &&
         data.train_loader != nullptr && settings.loader.augment.crop == Crop::random_resized &&
         data.train_samples < kPlenty;
}

void warn_of_mirrored_classes(const ResolvedSettings& settings) {
  if (settings.loader.augment.flip.value_or(0) == 0) return;
  std::set<std::string> names;
  for (const std::string& name : settings.classes) names.insert(ascii_lower(name));
  for (const std::string& name : settings.classes) {
    std::string other = ascii_lower(name);
    const size_t at = other.find("left");
    if (at == other.npos || !names.contains(other.replace(at, 4, "right"))) continue;
    return log::warn(fmt::format(
        "images are mirrored at random, which may turn `{}` into `{}`. If so, set augment.flip=0",
        name, other));
  }
}

void announce(const Model& model, const RunData& data, const BatchSource& train) {
  const ResolvedSettings& settings = data.settings;
  int64_t parameters = 0;
  for (const auto& [name, weight] : model.parameters()) {
    parameters += weight.defined() ? weight.numel() : 0;
  }
  if (data.train_loader != nullptr) {
    log::info("images     " + describe(settings.loader));
    if (settings.source.masks) log::info("masks      " + describe(settings.loader.masks));
    log::info("pixels     " + data.train_loader->describe_cache());
    warn_of_mirrored_classes(settings);
  }
  log::info(
      fmt::format("model      {}, {} parameters", settings.model.name, human_count(parameters)));
  log::info(fmt::format(
      "training   {} {} of {} batches, {} at a learning rate of {}", *settings.train.epochs,
      settings.train.epochs == 1 ? "epoch" : "epochs", human_count(train.batches_per_epoch()),
      settings.optimizer.kind == OptimizerKind::sgd ? "SGD" : "AdamW", *settings.optimizer.lr));
  if (is_few_photos_from_scratch(settings, data)) {
    log::info("tip        with this few photos, --config convnext.yaml usually does far better");
  }
}

std::shared_ptr<const Weights> first_weights(const Settings& asked, SharedParts* shared) {
  if (asked.weights.empty()) return nullptr;
  return std::make_shared<Weights>(
      shared != nullptr ? shared->weights(asked) : open_weights(asked.weights, asked.model.name));
}

// A model that is resumed lacks its first weights, so it is not kept for the next run.
Model first_model(const ResolvedSettings& settings, const Weights* weights, bool has_checkpoint,
                  SharedParts* shared) {
  const auto make = [&] {
    Model model = make_model(settings.model, settings.shape);
    if (weights != nullptr) {
      load_weights(model, *weights, settings.classes,
                   Size{.width = settings.shape.width, .height = settings.shape.height});
    }
    model.freeze(settings.freeze);
    return model;
  };
  if (shared != nullptr && has_checkpoint) shared->forget_model();
  return shared != nullptr && !has_checkpoint ? shared->model(settings, make) : make();
}

}  // namespace

RunParts::RunParts(const Settings& asked, const Group& group, bool has_checkpoint,
                   SharedParts* shared)
    : hardware(asked, group),
      weights(has_checkpoint ? nullptr : first_weights(asked, shared)),
      data(asked, hardware, weights.get(), shared),
      seeded(hardware.device(), asked.seed),
      model(first_model(data.settings, weights.get(), has_checkpoint, shared)) {
  const ResolvedSettings& settings = data.settings;
  weights.reset();
  // The optimizer would find a wrong name too, but only once the run folder is there.
  optimizer = optimizer_for(model, settings);
  if (settings.linear_probe) probe = make_linear_probe(model, data);
  // Before the trainer asks, so that the right batches are read ahead.
  train().share(group.rank(), group.size());
  announce(model, data, train());
  hardware.expect_steps(*settings.train.epochs * train().batches_per_epoch());
  hardware.wait_until_ready();
}

}  // namespace ferry
