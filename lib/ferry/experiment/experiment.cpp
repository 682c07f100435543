#include <ferry/experiment/experiment.h>

#include <fmt/format.h>
#include <torch/version.h>

#include <algorithm>

#include <ferry/base/error.h>
#include <ferry/base/files.h>
#include <ferry/base/log.h>
#include <ferry/base/text.h>
#include <ferry/config/write.h>
#include <ferry/deploy/validation_log.h>
#include <ferry/deploy/weights.h>
#include <ferry/doctor/environment.h>
#include <ferry/experiment/run_data.h>
#include <ferry/experiment/run_watch.h>
#include <ferry/platform/windows_path.h>
#include <ferry/report/reporter.h>
#include <ferry/run/folder.h>
#include <ferry/tensor/layer_names.h>
#include <ferry/tensor/state.h>

namespace ferry {
namespace {
namespace fs = std::filesystem;

// It would be written into the dataset, and be a class of it the next time.
void refuse_run_inside_data(const RunOptions& run, const std::string& data_root) {
  std::error_code ignored;
  const fs::path data = fs::canonical(user_path(data_root), ignored);
  const fs::path folder = fs::weakly_canonical(fs::absolute(run.dir.empty() ? "runs" : run.dir));
  if (data.empty() ||
      std::mismatch(data.begin(), data.end(), folder.begin(), folder.end()).first != data.end()) {
    return;
  }
  throw InputError(fmt::format("the run folder {} would be inside the dataset {}", folder.string(),
                               data.string()),
                   "set run.dir to a folder outside it");
}

// What a resume is checked against.
FlatSettings identity_of(Settings settings, const RunData& data) {
  FlatSettings flat = write_flat([&](Keys& keys) { declare(keys, settings); });
  flat["dataset.classes"] = join(data.source.classes);
  flat["dataset.train_samples"] = std::to_string(data.train_samples);
  flat["dataset.val_samples"] = std::to_string(data.val_samples);
  flat["dataset.names_and_labels"] = fmt::format("{:016x}", data.source.fingerprint);
  return flat;
}

std::string repeatable_config(Settings settings) {
  // A run is never overwritten, so a repeat needs a folder of its own.
  settings.run_dir.clear();
  return write_yaml([&](Keys& keys) { declare(keys, settings); });
}

// Also settles what they decide.
std::optional<Weights> open_initial_weights(Settings& settings) {
  if (settings.weights.empty()) return std::nullopt;
  Weights weights = open_weights(settings.weights);
  settings.weights = weights.source;
  if (!holds_tensors(settings.dataset)) fit_to_weights(weights, settings.loader, settings.model);
  return weights;
}

void announce(const Settings& settings, const Model& model, const RunData& data) {
  int64_t parameters = 0;
  for (const auto& [name, weight] : model.parameters()) {
    parameters += weight.defined() ? weight.numel() : 0;
  }
  if (data.train_loader != nullptr) {
    log::info("images     " + describe(settings.loader));
    if (settings.source.masks) log::info("masks      " + describe(settings.loader.masks));
    log::info("pixels     " + data.train_loader->describe_cache());
  }
  log::info(
      fmt::format("model      {}, {} parameters", settings.model.name, human_count(parameters)));
  log::info(fmt::format("training   {} epochs of {} batches, {} at a rate of {}",
                        *settings.train.epochs, human_count(data.train->batches_per_epoch()),
                        settings.optimizer.kind == OptimizerKind::sgd ? "SGD" : "AdamW",
                        *settings.optimizer.lr));
}

std::vector<std::string> skipped_names(const RunData& data) {
  std::vector<std::string> names;
  for (const Loader* loader : {data.train_loader, data.val_loader}) {
    if (loader == nullptr) continue;
    for (const SkippedFile& file : loader->skipped_files()) names.push_back(file.name);
  }
  return names;
}

}  // namespace

Experiment::Experiment(const Config& config)
    : settings_(std::make_shared<Settings>(read_settings(config))), name_(config.file().stem()) {}

Summary Experiment::run(bool resume) {
  Settings settings = *settings_;
  RunOptions run_options{.resume = resume, .name = name_};
  if (!settings.run_dir.empty()) run_options.dir = user_path(settings.run_dir);
  RunFolder::check(run_options);
  if (!settings.source.root.empty()) refuse_run_inside_data(run_options, settings.source.root);

  // CUDA starts, the data is staged and the first batches are decoded, all at once.
  Hardware hardware(settings);
  std::optional<Weights> weights = open_initial_weights(settings);
  const RunData data(settings, hardware.device());
  const Source& source = data.source;
  const SeededGenerators seeded(hardware.device(), settings.seed);
  Model model = make_model(settings.model, data.shape);
  if (weights) load_weights(model, *std::exchange(weights, std::nullopt));
  model.freeze(settings.freeze);
  // The optimizer would find this too, but only once the run folder is there.
  for (const auto& [layer, factor] : settings.optimizer.lr_factors) {
    check_layer_name("optimizer.lr_factors", layer, model.parameters());
  }
  announce(settings, model, data);
  hardware.wait_until_ready();

  run_options.settings = identity_of(settings, data);
  RunFolder folder(run_options);
  run_folder_ = folder.path();
  log::info("run folder " + run_folder_.string());
  Summary summary{.classes = source.classes,
                  .train_samples = data.train_samples,
                  .val_samples = data.val_samples,
                  .facts = {{"stage", source.stage},
                            {"device", hardware.name()},
                            {"model", settings.model.name},
                            {"precision", name_of(settings.train.precision)},
                            {"status", "unfinished"}}};
  write_atomically(run_folder_ / "config.yaml", repeatable_config(settings));
  write_atomically(run_folder_ / "environment.json",
                   doctor::environment_json(TORCH_VERSION, hardware.cuda_index()));
  // Already now, so that the weights of a run that was cut off can be used.
  write_atomically(run_folder_ / "summary.json", summary_json(summary));

  const Task task = make_task(settings, source.classes, data.shape);
  std::unique_ptr<ValidationLog> predictions;
  if (data.val_loader != nullptr && settings.task != ModelKind::custom) {
    predictions = ValidationLog::of(*data.val_loader, *source.val, source.classes.size());
  }
  Trainer trainer(model, predictions ? predictions->watch(task) : task, settings.optimizer,
                  settings.train);
  std::optional<RunWatch> watch;
  DecodeOptions decoding;
  if (data.train_loader != nullptr) {
    watch.emplace(trainer, *data.train_loader, data.val_loader, hardware);
    decoding = {*settings.loader.channels, *settings.loader.intensity_range};
  }
  report::Reporter reporter(run_folder_, summary, predictions ? source.val : nullptr, decoding);
  trainer.on_epoch_end([&](const Metrics& metrics) {
    reporter.add_epoch(metrics, predictions ? predictions->take() : report::Observations());
  });
  try {
    summary.metrics =
        trainer.fit(*data.train, predictions ? predictions.get() : data.val.get(), &folder);
  } catch (const std::exception& failure) {
    // The caller reports it, but by then train.log is closed.
    log::debug(failure.what());
    throw;
  }

  summary.facts["status"] = "finished";
  summary.skipped_files = skipped_names(data);
  std::string verdict;
  if (const auto bottleneck =
          watch ? watch->bottleneck(*settings_, settings, source.stage) : std::nullopt) {
    verdict = doctor::describe(*bottleneck);
    log::info(verdict);
    summary.facts["bottleneck"] = bottleneck->name;
    summary.facts["suggested_setting"] = bottleneck->setting;
  }
  write_atomically(run_folder_ / "summary.json", summary_json(summary));
  reporter.finish(summary, verdict);
  return summary;
}

}  // namespace ferry
