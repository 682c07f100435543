#include <ferry/experiment/settings.h>

#include <algorithm>
#include <cmath>

#include <ferry/base/error.h>
#include <ferry/base/text.h>
#include <ferry/config/keys.h>

namespace ferry {
namespace {

bool is_device(const std::string& name) {
  constexpr std::string_view kNumbered = "cuda:";
  if (!name.starts_with(kNumbered)) return name == "auto" || name == "cpu" || name == "cuda";
  const size_t digits = name.size() - kNumbered.size();
  return digits >= 1 && digits <= 2 &&
         name.find_first_not_of("0123456789", kNumbered.size()) == name.npos;
}

void declare_loss(Keys& keys, Settings& settings) {
  declare(keys, settings.loss);
  keys.add("balance", settings.balance_loss);
  if (settings.balance_loss && !settings.loss.class_weights.empty()) {
    keys.reject("class_weights", "does not go with `loss.balance`", "set loss.balance=false");
  }
  if (settings.task == ModelKind::segmentation) return;
  const LossOptions& loss = settings.loss;
  for (const auto& [key, is_set] :
       {std::pair("focal_gamma", loss.focal_gamma > 0), std::pair("dice", loss.dice > 0),
        std::pair("cross_entropy", loss.cross_entropy != 1)}) {
    if (is_set) keys.reject(key, "is only for segmentation", "remove it");
  }
}

std::vector<double> class_shares(const Source& source) {
  std::vector<double> shares(source.classes.size());
  const size_t samples = source.train->size();
  for (size_t at = 0; at < samples; ++at) shares.at(source.train->label(at)) += 1;
  for (double& share : shares) share /= static_cast<double>(samples);
  return shares;
}

void fit_class_weights(Settings& settings, const Source& source) {
  std::vector<double>& weights = settings.loss.class_weights;
  if (std::exchange(settings.balance_loss, false)) {
    // ENet's rule (Paszke et al., 2016), which keeps the weights between 1.4 and 50.
    const std::vector<double> shares =
        settings.source.masks ? settings.loader.masks.shares : class_shares(source);
    for (const double share : shares) weights.push_back(1 / std::log(1.02 + share));
  }
  if (weights.empty() || weights.size() == source.classes.size()) return;
  throw InputError(c10::str("`loss.class_weights` has ", weights.size(),
                            " values, and the data has ", source.classes.size(), " classes"),
                   "give one for each class, or set loss.balance=true instead");
}

// Digits are learnt in a few passes, and photographs, from scratch, in many. A small set needs
// more passes to make up enough steps.
int64_t fitted_epochs(const Settings& settings, const Dataset& train) {
  const bool like_digits = settings.source.root.empty() ||
                           (settings.loader.channels == 1 && settings.loader.image_size <= 32);
  const int64_t usual_epochs = like_digits ? 4 : 60;
  const int64_t least_steps = like_digits ? 600 : 1000;
  constexpr int64_t kMostEpochs = 300;
  const int64_t step_size = int64_t{settings.loader.batch_size} * settings.train.accumulate;
  const int64_t steps = std::max<int64_t>(static_cast<int64_t>(train.size()) / step_size, 1);
  return std::max(std::clamp((least_steps + steps - 1) / steps, usual_epochs, kMostEpochs),
                  static_cast<int64_t>(2 * settings.train.schedule.warmup_epochs));
}

void declare_train(Keys& keys, Settings& settings) {
  declare(keys, settings.train);
  keys.add("gpu_memory_gib", settings.gpu_memory_gib, Range::between(0.01, 1e6));
  if (settings.device == "cpu" && settings.train.cuda_graph == true) {
    keys.reject("cuda_graph", "needs a GPU, and `device` is cpu", "leave it at auto");
  }
}

}  // namespace

void declare(Keys& keys, Settings& settings) {
  keys.choose(
      "task", settings.task,
      {{"classification", ModelKind::classification}, {"segmentation", ModelKind::segmentation}});
  keys.add("seed", settings.seed);
  keys.add("device", settings.device);
  settings.device = ascii_lower(settings.device);
  if (!is_device(settings.device)) {
    keys.reject("device", "cannot be `" + settings.device + "`",
                "the choices are auto, cpu, cuda, and cuda:N for card N");
  }
  keys.section("model", [&](Keys& model) {
    declare(model, settings.model);
    model.add("weights", settings.weights);
    model.add("freeze", settings.freeze);
    model.add("window", settings.window, Range::at_least(32));
    if (model_kind(settings.model.name) != settings.task) {
      model.reject("name", "is a model for another `task`", "change one of the two");
    }
  });
  keys.section("data", [&](Keys& data) {
    declare(data, settings.source);
    declare(data, settings.loader);
  });
  keys.section("augment", [&](Keys& augment) { declare(augment, settings.loader.augment); });
  keys.section("loss", [&](Keys& loss) { declare_loss(loss, settings); });
  keys.section("optimizer", [&](Keys& optimizer) { declare(optimizer, settings.optimizer); });
  keys.section("schedule", [&](Keys& schedule) { declare(schedule, settings.train.schedule); });
  keys.section("train", [&](Keys& train) { declare_train(train, settings); });
  keys.section("run", [&](Keys& run) { run.add("dir", settings.run_dir); });

  if (settings.train.epochs &&
      settings.train.schedule.warmup_epochs > static_cast<double>(*settings.train.epochs)) {
    keys.reject("schedule.warmup_epochs", "is longer than `train.epochs`", "shorten the warm-up");
  }
}

Settings read_settings(const Config& config) {
  Settings settings;
  config.read([&](Keys& keys) { declare(keys, settings); });
  settings.source.seed = settings.loader.seed = settings.seed;
  settings.source.masks = settings.task == ModelKind::segmentation;
  settings.optimizer = with_defaults(settings.optimizer);
  return settings;
}

Source open_and_fit(Settings& settings) {
  Source source = open_source(settings.source);
  if (settings.train.patience > 0 && !source.val) {
    throw InputError("`train.patience` needs validation, and this run has none",
                     "set data.val_fraction=0.1, or train.patience=0");
  }
  settings.source.root = source.root;
  MaskOptions& masks = settings.loader.masks;
  if (settings.source.masks && masks.names.empty()) masks.names = source.classes;
  fit_to_data(settings.loader, *source.train, source.val.get());
  if (settings.source.masks) source.classes = masks.names;
  fit_class_weights(settings, source);
  fit_to_data(settings.model, model_shape(settings, source.classes.size()));
  if (!settings.train.epochs) settings.train.epochs = fitted_epochs(settings, *source.train);
  return source;
}

Task make_task(const Settings& settings, const std::vector<std::string>& classes) {
  if (settings.task == ModelKind::classification) return classification(settings.loss);
  return segmentation(classes, settings.loss, settings.window);
}

ModelShape model_shape(const Settings& settings, size_t classes) {
  return {.channels = *settings.loader.channels,
          .classes = static_cast<int>(classes),
          .height = *settings.loader.image_size,
          .width = *settings.loader.image_size};
}

}  // namespace ferry
