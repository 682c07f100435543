#include <ferry/report/reporter.h>

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <optional>
#include <set>
#include <thread>

#include <ferry/base/error.h>
#include <ferry/base/log.h>
#include <ferry/base/stopwatch.h>
#include <ferry/formats/tensorboard.h>
#include <ferry/report/detail/event_log.h>
#include <ferry/report/detail/gallery.h>
#include <ferry/report/detail/page.h>
#include <ferry/report/json.h>

namespace ferry::report {
namespace {
namespace fs = std::filesystem;

constexpr double kLeastPauseSeconds = 2;
constexpr double kPausePerSecondOfWork = 49;
// A resumed run shows these until its first validation.
constexpr const char* kFindingsFile = ".findings.json";

std::string name_of_run(const fs::path& folder) {
  const fs::path whole = fs::absolute(folder).lexically_normal();
  return (whole.has_filename() ? whole : whole.parent_path()).filename();
}

}  // namespace

class Reporter::Writer {
 public:
  // What the training thread has to tell.
  struct News {
    std::vector<Metrics> epochs;
    // After the last of them.
    Examine examine;
    RunState state = RunState::training;
    std::optional<Summary> summary;
    std::string verdict;
  };

  Writer(const Directory& folder, Summary summary, const Validation& validation)
      : folder_(folder),
        gallery_(validation.samples, validation.decoding),
        page_{.title = name_of_run(folder.path()),
              .summary = std::move(summary),
              .figures = validation.figures,
              .best = validation.best,
              .noun = validation.is_of_text ? "texts" : "images"} {
    // Before training can add to it.
    attempt("the earlier epochs", [&] { page_.history = read_history(folder_); });
    thread_ = std::thread([this] { run(); });
  }

  template <class Change>
  void tell(const Change& change) {
    const std::lock_guard lock(mutex_);
    change(news_);
    changed_.notify_one();
  }

  void close(RunState state) {
    if (!thread_.joinable()) return;
    tell([&](News& news) { news.state = state; });
    thread_.join();
  }

  // Call it after `close`.
  void throw_if_last_write_failed() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  void run() {
    attempt("TensorBoard events", [&] {
      // This throws in a build that has no TensorBoard support.
      tensorboard_header(0);
      events_.emplace(folder_);
    });
    attempt("report.html", [&] { recall_findings(); });
    for (News news;;) {
      const Stopwatch work;
      publish(std::move(news));
      if (page_.state != RunState::training) return;
      const std::chrono::duration<double> pause(
          std::max(kLeastPauseSeconds, kPausePerSecondOfWork * work.seconds()));

      std::unique_lock lock(mutex_);
      const auto is_over = [&] { return news_.state != RunState::training; };
      changed_.wait_for(lock, pause, is_over);
      changed_.wait(lock, [&] { return is_over() || !news_.epochs.empty(); });
      news = std::exchange(news_, {});
    }
  }

  void publish(News news) {
    failure_ = nullptr;
    page_.history.insert(page_.history.end(), news.epochs.begin(), news.epochs.end());
    page_.state = news.state;
    page_.verdict = std::move(news.verdict);
    if (news.summary) page_.summary = std::move(*news.summary);
    if (events_) attempt("TensorBoard events", [&] { events_->catch_up(page_.history); });
    attempt("report.html", [&] {
      if (news.examine) {
        page_.findings_epoch = std::ssize(page_.history);
        // What stopped the run may be a drive that hangs.
        page_.findings = gallery_.render(news.examine().sections, page_.findings_epoch,
                                         page_.state != RunState::stopped);
      }
      if (page_.state != RunState::training && page_.findings_epoch > 0) {
        folder_.write(kFindingsFile, findings_json({page_.findings_epoch, page_.findings}));
      }
      folder_.write("report.html", render(page_));
    });
  }

  void recall_findings() {
    if (!folder_.has(kFindingsFile)) return;
    SavedFindings saved = parse_findings(folder_.read(kFindingsFile));
    if (saved.epoch > std::ssize(page_.history)) return;
    page_.findings_epoch = saved.epoch;
    page_.findings = std::move(saved.html);
  }

  template <class Action>
  void attempt(const std::string& what, const Action& action) {
    try {
      action();
    } catch (const std::exception& failure) {
      failure_ = std::current_exception();
      if (page_.state != RunState::finished && warned_.insert(what).second) {
        log::warn("training goes on without " + what + ": " + failure.what());
      }
    }
  }

  // Only the thread uses these, once it has started.
  const Directory& folder_;
  Gallery gallery_;
  Page page_;
  std::optional<EventLog> events_;
  std::set<std::string> warned_;
  std::exception_ptr failure_;

  std::mutex mutex_;
  std::condition_variable changed_;
  News news_;
  std::thread thread_;
};

Reporter::Reporter(const Directory& folder, Summary summary, const Validation& validation)
    : writer_(std::make_unique<Writer>(folder, std::move(summary), validation)) {}

Reporter::~Reporter() { writer_->close(RunState::stopped); }

void Reporter::add_epoch(const Metrics& metrics, Examine examine) {
  writer_->tell([&](Writer::News& news) {
    news.epochs.push_back(metrics);
    news.examine = std::move(examine);
  });
}

void Reporter::finish(const Summary& summary, const std::string& verdict, Examine examine) {
  writer_->tell([&](Writer::News& news) {
    if (examine) news.examine = std::move(examine);
    news.summary = summary;
    news.verdict = verdict;
    news.state = RunState::finished;
  });
  writer_->close(RunState::finished);
  writer_->throw_if_last_write_failed();
}

}  // namespace ferry::report
