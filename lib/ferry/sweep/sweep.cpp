#include <ferry/sweep/sweep.h>

#include <ATen/Parallel.h>
#include <c10/util/ScopeExit.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include <ferry/base/log.h>
#include <ferry/base/log_voice.h>
#include <ferry/base/stop.h>
#include <ferry/comparison/output.h>
#include <ferry/experiment/data_guard.h>
#include <ferry/experiment/registered.h>
#include <ferry/platform/process.h>
#include <ferry/sweep/out_of_fold.h>
#include <ferry/sweep/trial_runner.h>
#include <ferry/tensor/gpu.h>

namespace ferry {
namespace {

// It holds the number of a process that a sweep has started, from 1.
constexpr const char* kJobVariable = "FERRY_SWEEP_JOB";

// The further processes of a sweep. They stop and save when this ends early.
class Helpers {
 public:
  explicit Helpers(int jobs) {
    for (int job = 1; job < jobs; ++job)
      children_.push_back(start_copy_of_program({fmt::format("{}={}", kJobVariable, job)}));
  }
  ~Helpers() {
    for (const int child : children_) kill(child, SIGTERM);
    for (const int child : children_) waitpid(child, nullptr, 0);
  }
  Helpers(const Helpers&) = delete;
  Helpers& operator=(const Helpers&) = delete;

  void wait() {
    while (!children_.empty()) {
      throw_if_stopped();
      std::erase_if(children_, [](int child) { return waitpid(child, nullptr, WNOHANG) != 0; });
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
  }

 private:
  std::vector<int> children_;
};

bool predicts_out_of_fold(const SweepPlan& plan, const Trial& trial) {
  if (plan.folds == 0) return false;
  const Settings settings = plan.settings_of(trial);
  return !holds_tensors(settings.dataset) && settings.task_type().traits.knows_outputs;
}

Comparison write_results(const SweepPlan& plan, const SweepFolder& folder, SharedParts& shared,
                         const Endings& endings) {
  std::vector<RunRecord> records;
  records.reserve(plan.trials.size());
  for (const Trial& trial : plan.trials) {
    records.push_back(folder.record_of(trial));
    if (endings.contains(&trial)) records.back().status = RunRecord::Status::finished;
  }
  Comparison comparison(std::move(records));
  const Directory& files = folder.directory();
  files.write("sweep.csv", as_csv(comparison));
  files.write("sweep.html",
              as_page(comparison, "Sweep of " + plan.options.config.filename().string()));
  const Comparison::Setting& best = comparison.settings[0];
  std::vector<const Trial*> trials;
  std::vector<std::string> names;
  for (const size_t member : best.is_complete() ? best.members : std::vector<size_t>()) {
    names.push_back(trials.emplace_back(&plan.trials[member])->name);
  }
  // Whoever reads the names of the best runs must find their last weights.
  std::future<void> noted = std::async(std::launch::async, [&names, &folder, endings] {
    for (const auto& [trial, summary] : endings) summary.get();
    folder.note_best(names);
  });
  if (!trials.empty() && predicts_out_of_fold(plan, *trials[0])) {
    log::set_voice(log::Voice::progress_only, 0);
    const auto speak_again = c10::make_scope_exit([] { log::set_voice(log::Voice::full, 0); });
    log::status("predicting the held-out samples");
    write_out_of_fold(plan, trials, endings, folder, shared);
    log::status("");
  }
  noted.get();
  return comparison;
}

}  // namespace

std::optional<Comparison> run_sweep(const SweepOptions& options) {
  const char* const variable = std::getenv(kJobVariable);
  const int job = variable != nullptr ? static_cast<int>(std::strtol(variable, nullptr, 10)) : 0;
  if (job > 0) prctl(PR_SET_PDEATHSIG, SIGKILL);
  const SweepPlan plan(options);
  const Settings first = plan.settings_of(plan.trials[0]);
  const Destination out("the sweep's folder", options.out, "give --out a folder outside it");
  keep_outside_root(out, first.source.root);
  const bool chooses_gpu = (first.device == "auto" || first.device == "cuda") &&
                           !plan.trials[0].changes.contains("device");
  // The driver starts while the data is opened.
  std::future<int> counting =
      std::async(std::launch::async, [=] { return chooses_gpu ? gpu_count() : 0; });
  SharedParts shared;
  // Data that cannot be opened is no fault of a trial, and should leave no folder behind.
  if (!holds_tensors(first.dataset)) {
    if (job > 0) log::set_voice(log::Voice::progress_only, 0);
    keep_outside_samples(out, shared.open(first));
    log::set_voice(log::Voice::full, 0);
  }
  const SweepFolder folder(plan, job == 0);

  const int gpus = counting.get();
  const int jobs =
      std::min<int>(options.jobs > 0 ? options.jobs : std::max(gpus, 1), std::ssize(plan.trials));
  const std::string device = gpus > 1 ? fmt::format("cuda:{}", job % gpus) : "";
  at::set_num_threads(std::max(at::get_num_threads() / jobs, 1));
  if (job > 0) {
    run_open_trials(plan, folder, shared, device, jobs);
    return std::nullopt;
  }
  log::info(fmt::format("sweep      {} {} in {}{}", plan.trials.size(),
                        plan.trials.size() == 1 ? "trial" : "trials", options.out.string(),
                        jobs > 1 ? fmt::format(", {} at a time", jobs) : ""));
  if (jobs > 1) {
    Helpers helpers(jobs);
    run_open_trials(plan, folder, shared, device, jobs);
    helpers.wait();
  }
  // After helpers, this takes up any trial whose helper died.
  std::optional<Comparison> comparison;
  run_open_trials(plan, folder, shared, device, jobs, [&](const Endings& endings) {
    comparison = write_results(plan, folder, shared, endings);
  });
  return comparison;
}

Comparison compare_runs(const std::vector<std::filesystem::path>& folders,
                        const std::string& metric) {
  std::vector<RunRecord> runs;
  for (const std::filesystem::path& folder : folders) {
    if (!is_sweep_folder(folder)) {
      runs.push_back(read_run_record(folder));
      continue;
    }
    const Directory sweep(folder);
    for (const std::string& name : sweep.list()) {
      if (name.starts_with("setting") && sweep.has(name + "/summary.json"))
        runs.push_back(read_run_record(folder / name));
    }
  }
  if (runs.empty())
    throw InputError("there are no runs to compare",
                     "name their folders, as in `ferry compare runs/*`");
  const KeyTraits traits = key_traits({});
  for (RunRecord& run : runs) {
    std::erase_if(run.settings, [&](const auto& entry) {
      return traits.has(entry.first, detail::kTuning) ||
             entry.first.starts_with("train.checkpoint_");
    });
  }
  return Comparison(std::move(runs), metric);
}

}  // namespace ferry
