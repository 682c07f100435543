#include <ferry/experiment/settings.h>

#include <algorithm>

#include <ferry/base/text.h>
#include <ferry/experiment/registered.h>
#include <ferry/models/entry.h>
#include <ferry/platform/windows_path.h>
#include <ferry/run/resume_rules.h>

namespace ferry {
namespace {
using enum detail::KeyTrait;

bool is_device(const std::string& name) {
  constexpr std::string_view kNumbered = "cuda:";
  if (!name.starts_with(kNumbered)) return name == "auto" || name == "cpu" || name == "cuda";
  const size_t digits = name.size() - kNumbered.size();
  return digits >= 1 && digits <= 2 &&
         name.find_first_not_of("0123456789", kNumbered.size()) == name.npos;
}

void declare_model(Keys& keys, Settings& settings) {
  declare(keys, settings.model);
  keys.with(kPerHost | kTrainingOnly)
      .about("Pretrained weights: a Hugging Face id, a file or a run folder.")
      .add("weights", settings.weights);
  keys.with(kTrainingOnly).about("Layers that do not learn.").add("freeze", settings.freeze);
  keys.with(kTrainingOnly)
      .about("Outside training, a segmenter takes larger images in squares of this side.")
      .add("window", settings.task_options.window, Range::at_least(32));
  keys.with(kTrainingOnly)
      .about("Fits only a new last layer on the pretrained features.")
      .add("linear_probe", settings.linear_probe);
  if (settings.weights.empty() && follows_weights(settings.model.name)) {
    keys.reject("name", "is auto, which needs `model.weights`", "give those, or name a model");
  }
  if (settings.linear_probe &&
      (settings.weights.empty() || !model_entry(settings.model.name).is_built_in ||
       settings.task_type().traits.target == TargetKind::mask)) {
    keys.reject("linear_probe", "is for a built-in classifier with `model.weights`",
                "to train only the last layers of another model, list the rest in model.freeze");
  }
  const std::optional<ModelKind> kind = model_entry(settings.model.name).kind;
  if (kind && std::ranges::count(settings.task_type().traits.models, *kind) == 0) {
    keys.reject("name", "is a model for another `task`", "change one of the two");
  }
}

void declare_shared_loss_keys(Keys& keys, TaskOptions& options) {
  declare(keys, options.loss);
  keys.about("Gives rare classes more weight in the loss.").add("balance", options.balance);
}

// A key that the loss does not use would be ignored without a word.
void reject_unused_loss_keys(Keys& keys, const Settings& settings) {
  const auto flat = [](TaskOptions options) {
    return write_flat([&](Keys& shared) { declare_shared_loss_keys(shared, options); });
  };
  const TaskOptions& options = settings.task_options;
  const FlatSettings defaults = flat({});
  for (const auto& [key, value] : flat(options)) {
    const bool is_used = !options.has_registered_loss &&
                         std::ranges::count(settings.task_type().traits.loss_keys, key) > 0;
    if (is_used || value == defaults.at(key)) continue;
    keys.reject(key,
                options.has_registered_loss
                    ? "is not for the loss `" + options.loss_choice.name + "`"
                    : "is not for the task `" + settings.task + "`",
                "remove it, or set it to " + defaults.at(key));
  }
}

void declare_loss(Keys& keys, Settings& settings) {
  const TaskType& type = settings.task_type();
  TaskOptions& options = settings.task_options;
  options.has_registered_loss =
      declare_loss_choice(keys, options.loss_choice, type.traits.loss_names);
  declare_shared_loss_keys(keys, options);
  type.declare(keys, options);
  if (options.balance && !options.loss.class_weights.empty()) {
    keys.reject("class_weights", "does not go with `loss.balance`", "set loss.balance=false");
  }
  if (!type.traits.knows_outputs && !options.has_registered_loss) {
    keys.reject("name", "must name a registered loss, since `task` is " + settings.task,
                "register one with ferry::register_loss, in a program of your own");
  }
  reject_unused_loss_keys(keys, settings);
}

void declare_train(Keys& keys, Settings& settings) {
  declare(keys, settings.train);
  keys.with(kTuning)
      .about("The most GPU memory that the run may use.")
      .add("gpu_memory_gib", settings.gpu_memory_gib, Range::between(0.01, 1e6));
  if (settings.device == "cpu" && settings.train.cuda_graph == true) {
    keys.reject("cuda_graph", "needs a GPU, and `device` is cpu", "leave it at auto");
  }
}

}  // namespace

void declare(Keys& keys, Settings& settings) {
  keys.about("What the model learns to predict.")
      .choose("task", settings.task, task_types().names());
  keys.about("Decides the initial weights, the order and the augmentation.")
      .add("seed", settings.seed);
  keys.with(kTuning).about("auto, cpu, cuda or cuda:N.").add("device", settings.device);
  settings.device = ascii_lower(settings.device);
  if (!is_device(settings.device)) {
    keys.reject("device", "cannot be `" + settings.device + "`",
                "the choices are auto, cpu, cuda, and cuda:N for card N");
  }
  keys.section("model", [&](Keys& model) { declare_model(model, settings); });
  keys.section("data", [&](Keys& data) {
    declare_registered_dataset(data, settings.dataset);
    declare(data, settings.source);
    declare(data, settings.loader);
    data.about("A text is cut to this many tokens.")
        .add("max_tokens", settings.max_tokens, Range::between(8, 65'536));
  });
  keys.section("augment", [&](Keys& augment) { declare(augment, settings.loader.augment); });
  keys.section("loss", [&](Keys& loss) { declare_loss(loss, settings); });
  keys.with(kTrainingOnly).section("optimizer", [&](Keys& own) {
    declare(own, settings.optimizer);
    own.about("Each block's learning rate, as a fraction of the next block's.")
        .add("layer_decay", settings.layer_decay, Range{0, 1, false, true});
    own.about("Multiplies the learning rate of the last layer.")
        .add("head_factor", settings.head_factor, Range::above(0));
  });
  keys.with(kTrainingOnly | kMayChange).section("schedule", [&](Keys& schedule) {
    declare(schedule, settings.train.schedule);
  });
  keys.with(kTrainingOnly).section("train", [&](Keys& train) { declare_train(train, settings); });
  keys.with(kTuning).section("run", [&](Keys& run) {
    run.about("The run folder. By default it is a new one under runs/.")
        .add("dir", settings.run_dir);
  });

  const bool has_text_keys =
      settings.max_tokens != Settings().max_tokens || !settings.source.text_columns.empty();
  if (has_text_keys && !model_entry(settings.model.name).reads_text) {
    keys.reject(settings.source.text_columns.empty() ? "data.max_tokens" : "data.text_columns",
                "is for a model that reads text", "use bert.yaml");
  }
  if (settings.linear_probe && settings.loader.balance_classes) {
    keys.reject("data.balance_classes", "does not go with `model.linear_probe`",
                "set loss.balance=true instead");
  }
  if (settings.train.epochs &&
      settings.train.schedule.warmup_epochs > static_cast<double>(*settings.train.epochs)) {
    keys.reject("schedule.warmup_epochs", "is longer than `train.epochs`", "shorten the warm-up");
  }
}

Settings read_settings(const Config& config) {
  Settings settings;
  config.read([&](Keys& keys) { declare(keys, settings); });
  settings.source.seed = settings.loader.seed = settings.seed;
  settings.source.target = settings.task_type().traits.target;
  settings.source.masks = settings.source.target == TargetKind::mask;
  settings.source.text = model_entry(settings.model.name).reads_text;
  settings.loader.validates_from_training_pixels = settings.source.folds > 0;
  if (std::string& file = settings.model.file; !file.empty()) {
    file = std::filesystem::absolute(user_path(file)).lexically_normal();
  }
  return settings;
}

FlatSettings flat_settings(Settings settings) {
  FlatSettings flat = write_flat([&](Keys& keys) { declare(keys, settings); });
  // Only built-in models have a stem, though the first release recorded one for others too.
  if (!model_entry(settings.model.name).is_built_in) flat.erase("model.stem");
  if (settings.processes > 1) flat[kProcessesKey] = std::to_string(settings.processes);
  return flat;
}

KeyTraits key_traits(Settings settings) {
  return traits_of([&](Keys& keys) { declare(keys, settings); });
}

}  // namespace ferry
