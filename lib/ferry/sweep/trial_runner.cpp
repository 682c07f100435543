#include <ferry/sweep/trial_runner.h>

#include <c10/util/ScopeExit.h>
#include <fmt/core.h>

#include <deque>
#include <set>

#include <ferry/base/explain.h>
#include <ferry/base/log.h>
#include <ferry/base/log_file.h>
#include <ferry/base/log_voice.h>
#include <ferry/base/stop.h>
#include <ferry/experiment/training_run.h>
#include <ferry/loader/host/feed.h>
#include <ferry/report/chart.h>

namespace ferry {
namespace {
using Status = RunRecord::Status;

// With fewer earlier settings, their median says little.
constexpr size_t kFewestToPrune = 3;

// Each holds a checkpoint in memory until it is written.
constexpr size_t kMostEndings = 2;

double best_so_far(const std::vector<Metrics>& history, size_t epochs, const Figure& score) {
  double best = -HUGE_VAL;
  for (size_t epoch = 0; epoch < epochs; ++epoch) {
    const double value = report::figure_of(history[epoch], score.name);
    best = std::fmax(best, score.better == Better::higher ? value : -value);
  }
  return best;
}

// After a quarter and after a half of its epochs, a trial stops if more than half of the earlier
// ones were better by then.
bool is_poor(const std::vector<RunRecord>& earlier, const std::vector<Metrics>& history,
             size_t epochs, const Figure& score) {
  const size_t done = history.size();
  if (done == epochs || (done != (epochs + 3) / 4 && done != (epochs + 1) / 2)) return false;
  size_t compared = 0;
  size_t better = 0;
  for (const RunRecord& run : earlier) {
    if (run.history.size() < done) continue;
    ++compared;
    better += best_so_far(run.history, done, score) > best_so_far(history, done, score);
  }
  return compared >= kFewestToPrune && 2 * better > compared;
}

class TrialRunner {
 public:
  TrialRunner(const SweepPlan& plan, const SweepFolder& folder, SharedParts& shared,
              std::string device, int jobs)
      : plan_(plan), folder_(folder), shared_(shared), device_(std::move(device)), jobs_(jobs) {}

  void run_all(const std::function<void(const Endings&)>& meanwhile) {
    for (const std::string& warning : log::take_warnings()) warned_.insert(warning);
    for (const Trial& trial : plan_.trials) {
      throw_if_stopped();
      std::optional<FileLock> claim = folder_.claim(trial);
      if (!claim || folder_.record_of(trial).status != Status::unfinished) continue;
      std::future<Summary> ending = train(trial);
      while (!endings_.empty() && (endings_.size() == kMostEndings || endings_.front().is_over()))
        finish_oldest();
      endings_.emplace_back(&trial, std::move(*claim), std::move(ending));
      shared_.cache->drop_unused();
      // Pruning reads the results of the trials before.
      if (plan_.options.prunes) finish_all();
    }
    Endings endings;
    for (const Ending& ending : endings_) {
      if (ending.summary.valid()) endings[ending.trial] = ending.summary;
    }
    if (meanwhile) meanwhile(endings);
    finish_all();
  }

 private:
  // A trial's last files are written while the next one trains.
  struct Ending {
    Ending(const Trial* trial, FileLock claim, std::future<Summary> summary)
        : trial(trial), claim(std::move(claim)), summary(std::move(summary)) {}

    bool is_over() const {
      return !summary.valid() ||
             summary.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    }

    const Trial* trial;
    FileLock claim;
    // It is not valid if the trial failed.
    std::shared_future<Summary> summary;
  };

  RunRequest request_for(const Trial& trial) const {
    RunRequest request{.asked = plan_.settings_of(trial), .resume = true, .shared = &shared_};
    Settings& asked = request.asked;
    asked.run_dir = folder_.path_of(trial);
    if (!device_.empty()) asked.device = device_;
    if (!asked.source.text)
      asked.loader = share_of_host(asked.loader, jobs_, asked.device != "cpu");
    if (!plan_.options.prunes || trial.repeat > 0) return request;
    std::vector<RunRecord> earlier;
    for (const Trial& other : plan_.trials) {
      if (other.repeat == 0 && other.setting < trial.setting)
        earlier.push_back(folder_.record_of(other));
    }
    request.prunes = std::bind_front(is_poor, earlier);
    return request;
  }

  std::future<Summary> train(const Trial& trial) {
    const RunRequest request = request_for(trial);
    log::drop_backlog();
    log::set_voice(log::Voice::progress_only, 0);
    const auto speak_again = c10::make_scope_exit([] { log::set_voice(log::Voice::full, 0); });
    for (bool may_retry = true;; may_retry = false) {
      try {
        std::filesystem::path folder;
        return std::async(std::launch::async, train_run(request, folder));
      } catch (const Stopped&) {
        throw;
      } catch (const std::exception& failure) {
        const auto* known = dynamic_cast<const Error*>(&failure);
        const Error error = known != nullptr ? *known : explain(failure);
        const bool ran_out =
            std::string_view(error.what()).find("ran out") != std::string_view::npos;
        // After any other fault of libtorch, the GPU may be of no more use.
        if (known == nullptr && !ran_out) throw;
        // What earlier trials left may be what is in the way.
        if (ran_out && shared_.release() && may_retry) continue;
        folder_.note_failure(trial, error.hint().empty()
                                        ? error.what()
                                        : c10::str(error.what(), "; ", error.hint()));
        return {};
      }
    }
  }

  void finish_all() {
    while (!endings_.empty()) finish_oldest();
  }

  void finish_oldest() {
    const auto forget = c10::make_scope_exit([this] { endings_.pop_front(); });
    Ending& ending = endings_.front();
    const Trial& trial = *ending.trial;
    std::string outcome;
    if (ending.summary.valid()) {
      Summary summary = ending.summary.get();
      for (const std::string& warning : summary.warnings) {
        if (warned_.insert(warning).second) log::warn(warning);
      }
      const std::string score =
          summary.facts.contains("best_metric") ? summary.facts["best_metric"] : "train_loss";
      outcome = fmt::format("{} {:.4g}{}", score, report::figure_of(summary.metrics, score),
                            summary.facts.contains("pruned") ? ", pruned" : "");
    } else {
      outcome = "failed: " + folder_.record_of(trial).error;
    }
    log::info(fmt::format("trial {}/{}  {}  {}", &trial - plan_.trials.data() + 1,
                          plan_.trials.size(), plan_.describe(trial), outcome));
  }

  const SweepPlan& plan_;
  const SweepFolder& folder_;
  SharedParts& shared_;
  const std::string device_;
  const int jobs_;
  std::set<std::string> warned_;
  std::deque<Ending> endings_;
};

}  // namespace

void run_open_trials(const SweepPlan& plan, const SweepFolder& folder, SharedParts& shared,
                     const std::string& device, int jobs,
                     const std::function<void(const Endings&)>& meanwhile) {
  TrialRunner(plan, folder, shared, device, jobs).run_all(meanwhile);
}

}  // namespace ferry
