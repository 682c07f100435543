#include <ferry/experiment/training_run.h>

#include <c10/util/ScopeExit.h>
#include <fmt/format.h>
#include <torch/version.h>

#include <algorithm>

#include <ferry/base/error.h>
#include <ferry/base/log.h>
#include <ferry/base/log_file.h>
#include <ferry/base/text.h>
#include <ferry/config/read_flat.h>
#include <ferry/config/write.h>
#include <ferry/dist/packet.h>
#include <ferry/dist/ranks.h>
#include <ferry/doctor/environment.h>
#include <ferry/experiment/data_guard.h>
#include <ferry/experiment/gathering.h>
#include <ferry/experiment/last_findings.h>
#include <ferry/experiment/resuming.h>
#include <ferry/experiment/run_task.h>
#include <ferry/experiment/run_watch.h>
#include <ferry/loader/host/decoding.h>
#include <ferry/platform/windows_path.h>
#include <ferry/report/json.h>
#include <ferry/report/reporter.h>
#include <ferry/run/folder.h>
#include <ferry/run/resume_rules.h>
#include <ferry/run/saver.h>
#include <ferry/train/scoreboard.h>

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
  if (settings.text_model) flat[kTextModelKey] = settings.text_model->fingerprint();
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

Summary first_summary(const ResolvedSettings& settings, const RunParts& parts,
                      const Figure& score) {
  Summary summary{.classes = settings.classes,
                  .train_samples = parts.data.train_samples,
                  .val_samples = parts.data.val_samples,
                  .facts = {{"stage", parts.data.source.stage},
                            {"device", parts.hardware.name()},
                            {"model", settings.model.name},
                            {"precision", name_of(settings.train.precision)},
                            {"status", "unfinished"}}};
  if (parts.val() != nullptr) {
    summary.facts["best_metric"] = score.name;
    summary.facts["better"] = score.better == Better::higher ? "higher" : "lower";
  }
  if (settings.processes > 1) summary.metrics[kProcessesKey] = settings.processes;
  return summary;
}

report::Examine examining(const ResolvedSettings& settings, Notes notes) {
  if (notes.empty()) return {};
  return [&type = settings.task_type(), setup = settings.task_setup(), notes = std::move(notes)] {
    return type.examine(setup, notes);
  };
}

std::string held_out_table(const Dataset& val) {
  std::string table = "\uFEFFfile,group\r\n";
  for (size_t index = 0; index < val.size(); ++index) {
    table += report::PredictionTable::text(val.name(index)) + ',' +
             report::PredictionTable::text(val.group_name(index)) + "\r\n";
  }
  return table;
}

// These are transformers' words.
const char* problem_type_of(TargetKind target) {
  if (target == TargetKind::numbers) return "regression";
  return target == TargetKind::tags ? "multi_label_classification" : "single_label_classification";
}

void describe_run(const Directory& files, const ResolvedSettings& settings, const RunParts& parts,
                  const Summary& summary) {
  files.write("config.yaml", repeatable_config(settings));
  files.write("environment.json",
              doctor::environment_json(TORCH_VERSION, parts.hardware.cuda_index()));
  if (parts.data.source.val) files.write(kHeldOutFile, held_out_table(*parts.data.source.val));
  if (settings.text_model) {
    for (const auto& [name, content] :
         settings.text_model->files(settings.classes, problem_type_of(settings.source.target))) {
      files.write(name, content);
    }
  }
  // Already now, so that the weights of a run that was cut off can be used.
  files.write("summary.json", summary_json(summary));
}

// Returns the settings of a resumed run, with what it chose earlier. Only rank 0 has `resumption`.
std::optional<Settings> resumed_settings(Ranks& ranks, const Settings& asked,
                                         const std::optional<Resumption>& resumption) {
  const std::string choices = ranks.broadcast(resumption ? settings_json(resumption->choices) : "");
  if (choices.empty()) return std::nullopt;
  TextModelFiles files;
  ranks.together([&] {
    if (resumption && asked.source.text)
      files = read_text_model_files(resumption->run.directory.path());
  });
  files = unpack<TextModelFiles>(ranks.broadcast(pack(files)));
  Settings settings = asked;
  ranks.together([&] {
    read_flat(parse_settings(choices), "the run's checkpoint",
              [&](Keys& keys) { declare(keys, settings); });
    if (asked.source.text)
      settings.text_model = std::make_shared<TextModel>(files, "the run's folder");
  });
  return settings;
}

// What outlives the run's model and data, until the last files are written.
struct RunOutputs {
  std::optional<RunFolder> folder;
  std::optional<report::Reporter> reporter;
};

}  // namespace

FinishRun train_run(const RunRequest& request, std::filesystem::path& run_folder) try {
  const Group& group = request.group;
  const bool resume = request.resume;
  Ranks& ranks = ranks_of(group);
  const bool writes = ranks.rank() == 0;
  // Those are not this run's.
  log::take_warnings();
  Settings asked = request.asked;
  asked.processes = ranks.size();
  RunOptions run_options{.resume = resume, .name = request.name};
  std::optional<Resumption> resumption;
  ranks.together([&] {
    if (!writes) return;
    if (!asked.run_dir.empty()) run_options.dir = user_path(asked.run_dir);
    RunFolder::check(run_options);
    keep_outside_root(destination_of(run_options), asked.source.root);
    if (resume && run_options.dir.empty()) run_options.dir = find_same_run(asked);
    if (resume) resumption = prepare_resume(run_options, asked);
  });
  const std::optional<Settings> resumed = resumed_settings(ranks, asked, resumption);

  std::optional<RunParts> parts;
  ranks.together([&] {
    parts.emplace(resumed.value_or(asked), group, resumed.has_value(), request.shared);
    if (!writes) return;
    const auto check = [&] {
      keep_outside_samples(destination_of(run_options), parts->data.source);
    };
    // The trials of a sweep lie side by side.
    request.shared != nullptr ? request.shared->check_data_once(check) : check();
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
  if (data.val_batches)
    observer =
        settings.task_type().observe(settings.task_setup(), task, data.val_batches->samples());

  Summary summary = first_summary(settings, *parts, scoreboard.best());
  summary.warnings = log::take_warnings();
  const auto outputs = std::make_shared<RunOutputs>();
  std::optional<RunFolder>& folder = outputs->folder;
  std::optional<report::Reporter>& reporter = outputs->reporter;
  // Until the folder has begun, another thread may use the variables above.
  const auto close_log = c10::make_scope_exit([&] {
    if (folder) folder->close_log();
  });
  ranks.together([&] {
    if (!writes) return;
    record_open_keys(run_options.settings, asked,
                     resumption ? resumption->run.checkpoint->settings : FlatSettings());
    folder.emplace(resumption ? std::move(resumption->run) : LockedRun(run_options), run_options);
    folder->saves_late = request.shared != nullptr;
    run_folder = folder->path();
    log::info("run folder " + run_folder.string());
    folder->begin([&, summary] {
      describe_run(folder->directory(), settings, *parts, summary);
      const DecodeOptions decoding =
          data.train_loader != nullptr ? decoding_of(settings.loader) : DecodeOptions();
      reporter.emplace(folder->directory(), summary,
                       report::Validation{source.val, decoding, scoreboard.figures(),
                                          scoreboard.best(), settings.source.text});
    });
    if (request.prunes) folder->wait_until_begun();
  });
  run_folder = ranks.broadcast(run_folder.string());

  Trainer trainer(parts->learner(), task, parts->optimizer, settings.train);
  trainer.set_group(group);
  std::optional<RunWatch> watch;
  if (data.train_loader != nullptr && !settings.linear_probe)
    watch.emplace(trainer, *data.train_loader, data.val_loader, hardware);
  std::optional<Notes> notes;
  trainer.on_epoch_end([&](const Metrics& metrics) {
    notes = observer ? gather_notes(ranks, observer->take()) : Notes();
    if (!writes) return;
    folder->wait_until_begun();
    reporter->add_epoch(metrics, examining(settings, *notes));
  });
  std::vector<Metrics> history =
      request.prunes ? report::read_history(folder->directory()) : std::vector<Metrics>();
  const auto prune_if_poor = [&] {
    if (history.empty() || !request.prunes(history, *settings.train.epochs, scoreboard.best()))
      return;
    summary.facts["pruned"] = "yes";
    trainer.stop_after_epoch();
  };
  if (request.prunes) {
    prune_if_poor();
    trainer.on_epoch_end([&](const Metrics& metrics) {
      history.push_back(metrics);
      prune_if_poor();
    });
  }
  try {
    summary.metrics.merge(
        trainer.fit(parts->train(), parts->val(), folder ? &*folder : nullptr, observer.get(),
                    request.shared != nullptr ? request.shared->step(settings) : nullptr));
  } catch (const std::exception& failure) {
    // The caller reports it, but by then train.log is closed.
    log::debug(failure.what());
    throw;
  }

  summary.facts["status"] = "finished";
  summary.skipped_files = skipped_names(ranks, data);
  std::ranges::move(log::take_warnings(), std::back_inserter(summary.warnings));
  if (!writes) return [summary] { return summary; };
  std::string verdict;
  if (const auto bottleneck =
          watch ? watch->bottleneck(request.asked, settings, source.stage) : std::nullopt) {
    verdict = doctor::describe(*bottleneck);
    log::info(verdict);
    summary.facts["bottleneck"] = bottleneck->name;
    summary.facts["suggested_setting"] = bottleneck->setting;
  }
  if (observer && !notes) {
    folder->saver().wait();
    validate_again(*parts, task, *observer, *folder, std::llround(summary.metrics.at("epoch")));
    notes = observer->take();
  }
  report::Examine examine = examining(settings, notes.value_or(Notes()));
  if (examine && request.shared == nullptr) {
    report::Findings findings = examine();
    add_heat_maps(*parts, *folder, findings);
    examine = [findings] { return findings; };
  }
  std::exception_ptr log_failure;
  try {
    folder->check_log();
  } catch (const Error&) {
    log_failure = std::current_exception();
  }
  folder->close_log();
  return [outputs, summary, verdict, examine, log_failure] {
    // The summary comes last, so that a run that it calls finished has its weights and its report.
    outputs->folder->saver().wait();
    outputs->reporter->finish(summary, verdict, examine);
    outputs->folder->directory().write("summary.json", summary_json(summary));
    if (log_failure) std::rethrow_exception(log_failure);
    return summary;
  };
} catch (...) {
  ranks_of(request.group).abandon();
  throw;
}

}  // namespace ferry
