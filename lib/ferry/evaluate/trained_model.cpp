#include <ferry/evaluate/trained_model.h>

#include <algorithm>
#include <future>

#include <ferry/base/error.h>
#include <ferry/base/text.h>
#include <ferry/evaluate/ensemble.h>
#include <ferry/experiment/data_guard.h>
#include <ferry/experiment/registered.h>
#include <ferry/experiment/released_defaults.h>
#include <ferry/experiment/run_task.h>
#include <ferry/formats/checksum.h>
#include <ferry/models/entry.h>
#include <ferry/report/json.h>
#include <ferry/run/folder.h>
#include <ferry/run/marker.h>
#include <ferry/run/records.h>
#include <ferry/run/resume_rules.h>
#include <ferry/tensor/gpu.h>
#include <ferry/tensor/state.h>

namespace ferry {
namespace fs = std::filesystem;
namespace {

void refuse_unknown_parts(const Config& config, const fs::path& run) {
  for (const char* key : {"task", "model.name", "loss.name", "data.name"}) {
    const std::string name = config.text(key);
    if (name.empty() || is_known_name(key, name)) continue;
    throw InputError(
        c10::str(run.string(), " needs ", key, "=", name, ", which this program lacks"),
        "use the program that registered it and trained the run, as in `PROGRAM eval RUN`");
  }
}

Settings read_run_settings(const fs::path& run, std::vector<std::string> changes) {
  const Config config = Config::load(run / "config.yaml", changes);
  refuse_unknown_parts(config, run);
  // The first release could record a small stem for a registered model, which has none.
  if (config.text("model.stem") == "small" && !model_entry(config.text("model.name")).is_built_in) {
    changes.emplace_back("model.stem=standard");
  }
  if (Config::load(run / "config.yaml").text("data.background").empty()) {
    for (const auto& [key, value] : kFirstReleaseValues) {
      changes.insert(changes.begin(), c10::str(key, "=", value));
    }
  }
  return read_settings(Config::load(run / "config.yaml", changes));
}

bool states_preprocessing(const LoaderOptions& loader) {
  return loader.image_size && loader.channels && loader.mean && loader.std && loader.center_crop &&
         loader.intensity_range && loader.augment.crop != Crop::automatic;
}

// Counted from 0. A run that is unfinished has no figures in its summary yet.
int64_t epoch_of_weights(const fs::path& run, bool best) {
  const auto stated = report::read_figure(run / "summary.json", best ? "best_epoch" : "epoch");
  const int64_t epochs =
      stated ? static_cast<int64_t>(*stated) : std::ssize(report::read_history(Directory(run)));
  return std::max<int64_t>(epochs - 1, 0);
}

}  // namespace

TrainedModel::TrainedModel(const fs::path& run, Epoch epoch, std::vector<std::string> changes)
    : run_(run),
      epoch_(epoch),
      weights_(run / (epoch == Epoch::best ? kBestWeightsFile : kLastWeightsFile)),
      overrides_(changes) {
  std::error_code ignored;
  for (const char* name : {"config.yaml", "summary.json"}) {
    if (fs::is_regular_file(run / name, ignored)) continue;
    throw InputError(run.string() + " is not a run's folder: it has no " + name,
                     "name the folder that `train` wrote, such as one of those under runs/");
  }
  if (!fs::is_regular_file(weights_, ignored)) {
    throw InputError(run.string() + " has no " + weights_.filename().string() + " yet",
                     "wait for its first checkpoint, or carry it on with --resume");
  }
  classes_ = report::read_classes(run / "summary.json");

  // Other data has no part in the run's folds.
  if ((overrides("data.root") || overrides("data.val_split") || overrides("data.folds")) &&
      !overrides("data.fold")) {
    overrides_.insert(overrides_.begin(), {"data.folds=0", "data.fold=0"});
    changes = overrides_;
  }
  for (const std::string change : {"device=auto", "data.cache=off", "train.cuda_graph=false"}) {
    if (!overrides(change.substr(0, change.find('=')))) changes.push_back(change);
  }
  settings_ = read_run_settings(run, std::move(changes));
  if (settings_.source.text)
    settings_.text_model = std::make_shared<TextModel>(read_text_model_files(run), run);
  check_against_marker();
  if (!overrides("train.precision") && (settings_.device == "cpu" || !gpu_available())) {
    settings_.train.precision = Precision::fp32;
  }
  if (!holds_tensors(settings_.dataset) && !settings_.source.text &&
      !states_preprocessing(settings_.loader)) {
    throw InputError(
        "the preprocessing of " + run.string() + " has a value that is `auto`",
        "restore the config.yaml that the run wrote, and override nothing with `auto`");
  }
}

void TrainedModel::add_member(TrainedModel other) {
  const FlatSettings own = flat_settings(settings_);
  std::vector<std::string> differing;
  for (const auto& [key, value] : flat_settings(other.settings_)) {
    const bool shapes_inputs =
        key == "task" || key == "augment.crop" ||
        is_one_of(key, {"data.image_size", "data.channels", "data.bands", "data.mean", "data.std",
                        "data.center_crop", "data.intensity_range", "data.band_low",
                        "data.band_high", "data.background", "data.max_tokens"});
    if (shapes_inputs && own.at(key) != value) differing.push_back(key);
  }
  if (other.classes_ != classes_) differing.emplace_back("their classes");
  if (!differing.empty()) {
    throw InputError(c10::str(run_.string(), " and ", other.run_.string(),
                              " cannot form an ensemble, since they differ in ", join(differing)),
                     "name one of the runs");
  }
  others_.push_back(std::move(other));
}

std::vector<std::string> TrainedModel::columns() const {
  return settings_.task_type().columns({settings_.task_options, classes_});
}

void TrainedModel::require_one_run(const std::string& command) const {
  if (others_.empty()) return;
  throw InputError("`" + command + "` takes one run, and not a sweep",
                   "name one of its runs, such as " + run_.string());
}

TrainedModel::Session::Session(const TrainedModel& run, const Settings& settings,
                               std::shared_ptr<const Dataset> samples, SharedParts* shared)
    : hardware(settings),
      batches(std::move(samples), settings, Split::validation, hardware),
      loaded(run.load(on_hardware(resolve_without_data(run.settings_, run.classes_), hardware),
                      shared)) {
  hardware.wait_until_ready();
  stream.emplace(hardware.device());
  loaded.model.to(hardware.device());
}

bool TrainedModel::overrides(const std::string& key) const {
  return std::ranges::any_of(overrides_, [&](std::string_view word) {
    return trim(word.substr(0, word.find('='))) == key;
  });
}

// A damaged digit in the preprocessing, or letter in a class, would silently give wrong results.
void TrainedModel::check_against_marker() const {
  std::optional<FlatSettings> trained = read_marker(Directory(run_));
  // A copy may hold only the weights and the two files that describe them.
  if (!trained) return;
  trained->erase(kProcessesKey);
  const KeyTraits traits = key_traits(settings_);
  const auto require_same = [&](const char* file, const FlatSettings& found) {
    const std::vector<std::string> changes = compare_settings(*trained, found, traits).refused;
    if (changes.empty()) return;
    throw InputError(
        c10::str((run_ / file).string(), " is damaged or was edited. It differs from ", kMarkerFile,
                 ":\n  ", join(changes, "\n  ")),
        "restore it, or have it written again by training with --resume; to change a key for this "
        "command, give key=value");
  };
  FlatSettings found = flat_settings(settings_);
  std::erase_if(found, [&](const auto& entry) {
    return traits.has(entry.first, detail::kTrainingOnly) || overrides(entry.first);
  });
  require_same("config.yaml", found);
  require_same("summary.json", {{"dataset.classes", join(classes_)}});
  if (settings_.text_model)
    require_same("vocab.txt, config.json or tokenizer_config.json",
                 {{kTextModelKey, settings_.text_model->fingerprint()}});
}

void TrainedModel::require_samples_and_known_outputs(const std::string& command) const {
  if (settings_.task_type().traits.knows_outputs && !holds_tensors(settings_.dataset)) return;
  throw InputError(
      "`" + command + "` is for models that take images or texts, and not for task=custom",
      "in C++, read " + weights_.string() + " into the model with ferry::load_state");
}

void TrainedModel::keep_outside_inputs(const Destination& output) const {
  keep_outside_root(output, settings_.source.root);
  output.keep_outside("the weights", weights_);
  output.keep_outside("the model", settings_.model.file);
}

std::shared_future<TensorFile> TrainedModel::start_reading() const {
  if (reading_.valid()) return reading_;
  return std::async(std::launch::async, [file = weights_] { return read_safetensors(file); });
}

TrainedModel::Loaded TrainedModel::load(const ResolvedSettings& settings,
                                        SharedParts* shared) const {
  const std::shared_future<TensorFile> reading = start_reading();
  const std::optional<Model> spare =
      shared != nullptr ? shared->spare_model(settings) : std::nullopt;
  const Model model = spare ? *spare : make_model(settings.model, settings.shape);
  const TensorFile& saved = reading.get();
  try {
    restore(model.state(), saved.tensors);
  } catch (const InputError& misfit) {
    throw InputError(
        weights_.string() + " does not fit the run's model: " + misfit.what(),
        "leave the `model` keys, the channels and the classes as they were in training");
  }
  model.set_training(false);
  const auto stored = saved.metadata.find(kFittedKey);
  std::vector<Model> members{model};
  std::vector setups{settings.task_setup(
      stored == saved.metadata.end() ? Metrics() : parse_metrics(stored->second))};
  for (const TrainedModel& other : others_) {
    ResolvedSettings its = resolve_without_data(other.settings_, classes_);
    its.model.channels_last = settings.model.channels_last;
    const Loaded member = other.load(its);
    members.push_back(member.model);
    setups.push_back(member.setup);
  }
  const Metrics fitted = mean_of_fitted(setups);
  const Task task = make_task(settings, fitted);
  // A loss that changes with the epoch is as it was when the weights were saved.
  if (task.on_epoch_begin) task.on_epoch_begin(epoch_of_weights(run_, epoch_ == Epoch::best));
  return {make_ensemble(members, setups, settings.task_type()), settings.task_setup(fitted), task,
          members};
}

}  // namespace ferry
