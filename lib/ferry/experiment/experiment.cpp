#include <ferry/experiment/experiment.h>

#include <fmt/format.h>
#include <torch/version.h>

#include <algorithm>
#include <set>

#include <ferry/base/error.h>
#include <ferry/base/log.h>
#include <ferry/base/log_file.h>
#include <ferry/base/text.h>
#include <ferry/config/read_flat.h>
#include <ferry/config/write.h>
#include <ferry/dist/ranks.h>
#include <ferry/doctor/environment.h>
#include <ferry/experiment/data_guard.h>
#include <ferry/experiment/gathering.h>
#include <ferry/experiment/layer_rates.h>
#include <ferry/experiment/linear_probe.h>
#include <ferry/experiment/resuming.h>
#include <ferry/experiment/run_data.h>
#include <ferry/experiment/run_task.h>
#include <ferry/experiment/run_watch.h>
#include <ferry/loader/host/decoding.h>
#include <ferry/models/entry.h>
#include <ferry/platform/windows_path.h>
#include <ferry/report/reporter.h>
#include <ferry/run/folder.h>
#include <ferry/run/resume_rules.h>
#include <ferry/tensor/state.h>
#include <ferry/train/scoreboard.h>
#include <ferry/train/validator.h>
#include <ferry/weights/weights.h>

namespace ferry {
namespace {

Destination destination_of(const RunOptions& run) {
  return {"the run folder", run.dir.empty() ? kRunsFolder : run.dir,
          "set run.dir to a folder outside it"};
}

// What a resume is checked against.
FlatSettings identity_of(const ResolvedSettings& settings, const RunData& data) {
  FlatSettings flat = flat_settings(settings);
  flat["dataset.classes"] = join(settings.classes);
  flat["dataset.train_samples"] = std::to_string(data.train_samples);
  flat["dataset.val_samples"] = std::to_string(data.val_samples);
  flat["dataset.names_and_labels"] = fmt::format("{:016x}", data.source.fingerprint);
  return flat;
}

std::string repeatable_config(Settings settings) {
  // A run is never overwritten, so a repeat needs a folder of its own.
  settings.run_dir.clear();
  std::string yaml = write_yaml([&](Keys& keys) { declare(keys, settings); });
  if (settings.processes == 1) return yaml;
  return fmt::format("# Repeat it with {} processes: each takes a batch of this size.\n{}",
                     settings.processes, yaml);
}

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
  log::info(fmt::format("training   {} epochs of {} batches, {} at a rate of {}",
                        *settings.train.epochs, human_count(train.batches_per_epoch()),
                        settings.optimizer.kind == OptimizerKind::sgd ? "SGD" : "AdamW",
                        *settings.optimizer.lr));
  if (is_few_photos_from_scratch(settings, data)) {
    log::info("tip        with this few photos, --config convnext.yaml usually does far better");
  }
}

std::vector<std::string> skipped_names(Ranks& ranks, const RunData& data) {
  std::vector<std::string> names;
  for (const Loader* loader : {data.train_loader, data.val_loader}) {
    if (loader == nullptr) continue;
    std::vector<std::string> own;
    for (const SkippedFile& file : loader->skipped_files()) own.push_back(file.name);
    std::ranges::move(gather_names(ranks, own), std::back_inserter(names));
  }
  return names;
}

// What each rank makes on its own. CUDA starts, the data is staged and the first batches are
// decoded, all at once.
struct Parts {
  Parts(const Settings& asked, const Group& group, bool has_checkpoint)
      : hardware(asked, group),
        weights(has_checkpoint || asked.weights.empty()
                    ? std::nullopt
                    : std::optional(open_weights(asked.weights, follows_card(asked.model.name)))),
        data(asked, hardware, weights ? &*weights : nullptr),
        seeded(hardware.device(), asked.seed),
        model(make_model(data.settings.model, data.settings.shape)) {
    const ResolvedSettings& settings = data.settings;
    // Before the trainer asks, so that the right batches are read ahead.
    if (!settings.linear_probe) data.train->share(group.rank(), group.size());
    if (weights) {
      load_weights(model, *std::exchange(weights, std::nullopt), settings.classes,
                   Size{.width = settings.shape.width, .height = settings.shape.height});
    }
    model.freeze(settings.freeze);
    // The optimizer would find a wrong name too, but only once the run folder is there.
    optimizer = optimizer_for(model, settings);
    if (settings.linear_probe) {
      probe = make_linear_probe(model, data);
      probe->train->share(group.rank(), group.size());
    }
    announce(model, data, train());
    hardware.expect_steps(*settings.train.epochs * train().batches_per_epoch());
    hardware.wait_until_ready();
  }

  // These three are what the trainer is given.
  const Model& learner() const { return probe ? probe->model : model; }
  BatchSource& train() const { return probe ? *probe->train : *data.train; }
  BatchSource* val() const { return (probe ? probe->val : data.val).get(); }

  Hardware hardware;
  std::optional<Weights> weights;
  const RunData data;
  const SeededGenerators seeded;
  Model model;
  OptimizerOptions optimizer;
  std::optional<LinearProbe> probe;
};

Summary first_summary(const ResolvedSettings& settings, const Parts& parts) {
  Summary summary{.classes = settings.classes,
                  .train_samples = parts.data.train_samples,
                  .val_samples = parts.data.val_samples,
                  .facts = {{"stage", parts.data.source.stage},
                            {"device", parts.hardware.name()},
                            {"model", settings.model.name},
                            {"precision", name_of(settings.train.precision)},
                            {"status", "unfinished"}}};
  if (settings.processes > 1) summary.metrics[kProcessesKey] = settings.processes;
  return summary;
}

// For the report of a resumed run that had no epoch left, and so no validation.
void validate_again(const Parts& parts, const Task& task, Observer& observer,
                    const RunFolder& folder, int64_t epochs) {
  const c10::Device device = parts.hardware.device();
  const ComputeStream stream(device);
  // With a moving average, the saved weights are not the model's own.
  const TensorFile saved = parse_safetensors(folder.directory().read(kLastWeightsFile),
                                             folder.path() / kLastWeightsFile);
  restore(parts.model.state(), saved.tensors);
  if (task.on_epoch_begin) task.on_epoch_begin(epochs - 1);
  Validator(parts.learner(), task, {device, parts.hardware.precision()}, &observer)
      .run(*parts.val());
}

report::Examine examining(const ResolvedSettings& settings, Notes notes) {
  if (notes.empty()) return {};
  return [&settings, notes = std::move(notes)] {
    return settings.task_type().examine(settings.task_setup(), notes);
  };
}

}  // namespace

Experiment::Experiment(const Config& config)
    : settings_(std::make_shared<Settings>(read_settings(config))),
      name_(config.file().stem()),
      group_(std::make_shared<Group>()) {}

void Experiment::set_group(const Group& group) { group_ = std::make_shared<Group>(group); }

Summary Experiment::run(bool resume) try {
  Ranks& ranks = ranks_of(*group_);
  const bool writes = ranks.rank() == 0;
  // Those are not this run's.
  log::take_warnings();
  Settings asked = *settings_;
  asked.processes = ranks.size();
  RunOptions run_options{.resume = resume, .name = name_};
  std::optional<Resumption> resumption;
  ranks.together([&] {
    if (!writes) return;
    if (!asked.run_dir.empty()) run_options.dir = user_path(asked.run_dir);
    RunFolder::check(run_options);
    keep_outside_root(destination_of(run_options), asked.source.root);
    if (resume && run_options.dir.empty()) run_options.dir = find_same_run(asked);
    if (resume) resumption = prepare_resume(run_options, asked);
  });
  const std::string choices = ranks.broadcast(resumption ? settings_json(resumption->choices) : "");

  std::optional<Parts> parts;
  ranks.together([&] {
    const bool has_checkpoint = !choices.empty();
    Settings with_choices = asked;
    if (has_checkpoint) {
      read_flat(parse_settings(choices), "the run's checkpoint",
                [&](Keys& keys) { declare(keys, with_choices); });
    }
    parts.emplace(with_choices, *group_, has_checkpoint);
    if (writes) keep_outside_samples(destination_of(run_options), parts->data.source);
  });
  const RunData& data = parts->data;
  const Source& source = data.source;
  Hardware& hardware = parts->hardware;
  hardware.connect_ranks();
  const ResolvedSettings settings = on_hardware(data.settings, hardware);
  run_options.settings = identity_of(settings, data);
  run_options.traits = key_traits(settings);
  require_same_run(ranks, run_options.settings, run_options.traits);

  Task task = make_task(settings);
  const Scoreboard scoreboard(task, settings.train.best_metric);
  std::unique_ptr<Observer> observer;
  if (data.val_loader != nullptr) {
    observer =
        settings.task_type().observe(settings.task_setup(), task, *data.val_loader, *source.val);
  }

  Summary summary = first_summary(settings, *parts);
  summary.warnings = log::take_warnings();
  std::optional<RunFolder> folder;
  ranks.together([&] {
    if (!writes) return;
    record_open_keys(run_options.settings, asked,
                     resumption ? resumption->run.checkpoint->settings : FlatSettings());
    folder.emplace(resumption ? std::move(resumption->run) : LockedRun(run_options), run_options);
    run_folder_ = folder->path();
    const Directory& files = folder->directory();
    log::info("run folder " + run_folder_.string());
    files.write("config.yaml", repeatable_config(settings));
    files.write("environment.json", doctor::environment_json(TORCH_VERSION, hardware.cuda_index()));
    // Already now, so that the weights of a run that was cut off can be used.
    files.write("summary.json", summary_json(summary));
  });
  run_folder_ = ranks.broadcast(run_folder_.string());

  Trainer trainer(parts->learner(), task, parts->optimizer, settings.train);
  trainer.set_group(*group_);
  std::optional<RunWatch> watch;
  DecodeOptions decoding;
  if (data.train_loader != nullptr) {
    if (!settings.linear_probe)
      watch.emplace(trainer, *data.train_loader, data.val_loader, hardware);
    decoding = decoding_of(settings.loader);
  }
  std::optional<report::Reporter> reporter;
  if (writes) {
    reporter.emplace(
        folder->directory(), summary,
        report::Validation{source.val, decoding, scoreboard.figures(), scoreboard.best()});
  }
  bool has_validated = false;
  trainer.on_epoch_end([&](const Metrics& metrics) {
    has_validated = true;
    Notes notes = observer ? gather_notes(ranks, observer->take()) : Notes();
    if (reporter) reporter->add_epoch(metrics, examining(settings, std::move(notes)));
  });
  try {
    summary.metrics.merge(
        trainer.fit(parts->train(), parts->val(), folder ? &*folder : nullptr, observer.get()));
  } catch (const std::exception& failure) {
    // The caller reports it, but by then train.log is closed.
    log::debug(failure.what());
    throw;
  }

  summary.facts["status"] = "finished";
  summary.skipped_files = skipped_names(ranks, data);
  std::ranges::move(log::take_warnings(), std::back_inserter(summary.warnings));
  if (!writes) return summary;
  std::string verdict;
  if (const auto bottleneck =
          watch ? watch->bottleneck(*settings_, settings, source.stage) : std::nullopt) {
    verdict = doctor::describe(*bottleneck);
    log::info(verdict);
    summary.facts["bottleneck"] = bottleneck->name;
    summary.facts["suggested_setting"] = bottleneck->setting;
  }
  Notes notes;
  if (observer && !has_validated) {
    validate_again(*parts, task, *observer, *folder, std::llround(summary.metrics.at("epoch")));
    notes = observer->take();
  }
  // The summary comes last, so that a run that it calls finished has its whole report.
  reporter->finish(summary, verdict, examining(settings, std::move(notes)));
  folder->directory().write("summary.json", summary_json(summary));
  folder->check_log();
  return summary;
} catch (...) {
  ranks_of(*group_).abandon();
  throw;
}

}  // namespace ferry
