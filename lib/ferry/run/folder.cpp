#include <ferry/run/folder.h>

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <ctime>

#include <ferry/base/error.h>
#include <ferry/base/text.h>
#include <ferry/run/records.h>
#include <ferry/run/resume_rules.h>

namespace ferry {
namespace {
namespace fs = std::filesystem;

constexpr const char* kRuns = "runs";
// Its presence also marks a folder as a run's.
constexpr const char* kLockFile = ".lock";
constexpr const char* kSettingsFile = ".settings.json";
constexpr const char* kMetricsFile = "metrics.jsonl";
constexpr const char* kLogFile = "train.log";
constexpr const char* kCheckpoints = "checkpoints";

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

bool has_content(const fs::path& path) {
  std::error_code error;
  return !fs::is_empty(path, error) && !error;
}

// A run that failed before its first result has nothing to lose.
bool has_results(const fs::path& folder) {
  return has_content(folder / kMetricsFile) || has_content(folder / kCheckpoints) ||
         is_there(folder / "model.safetensors");
}

fs::path make_new_folder(const std::string& name) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  std::array<char, 32> stamp{};
  std::strftime(stamp.data(), stamp.size(), "%Y%m%d-%H%M%S", localtime_r(&now, &local));
  std::error_code error;
  fs::create_directories(kRuns, error);
  for (int attempt = 1; !error; ++attempt) {
    const std::string suffix = attempt == 1 ? "" : fmt::format("-{}", attempt);
    fs::path folder = fs::path(kRuns) / fmt::format("{}-{}{}", stamp.data(), name, suffix);
    if (fs::create_directory(folder, error)) return folder;
  }
  throw InputError(
      fmt::format("cannot create {}: {}", fs::absolute(kRuns).string(), error.message()),
      "set run.dir to a folder that you can write to");
}

bool has_same_settings(const fs::path& folder, const FlatSettings& settings) {
  try {
    Differences differences =
        compare_settings(parse_settings(read_file(folder / kSettingsFile)), settings);
    // The same command on changed data finds its run, and is then told what changed.
    std::erase_if(differences.refused, [](auto& line) { return line.starts_with("dataset."); });
    return differences.refused.empty() && differences.allowed.empty();
  } catch (const InputError&) {
    return false;
  }
}

fs::path choose_folder(const RunOptions& options) {
  if (!options.dir.empty()) return options.dir;
  if (options.resume) {
    std::error_code ignored;
    std::vector<fs::path> runs(fs::directory_iterator(kRuns, ignored), {});
    std::sort(runs.rbegin(), runs.rend());
    for (const fs::path& run : runs) {
      if (!has_same_settings(run, options.settings)) continue;
      log::info(fmt::format("resume     {} is the newest run with this config", run.string()));
      return run;
    }
    log::info("resume     no run under runs/ has this config");
  }
  return make_new_folder(options.name);
}

// Only the lock's holder writes here, so these were left by a process that was killed.
void remove_partial_files(const fs::path& folder) {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    if (entry.path().extension() == ".partial") fs::remove(entry.path(), ignored);
  }
}

// The epoch that a line of train.log, "DATE TIME epoch 3/10 ...", reports on; else 0.
int64_t epoch_of_log_line(std::string_view line) {
  const std::vector<std::string_view> words = split(line, ' ');
  int64_t epoch = 0;
  if (words.size() > 3 && words[2] == "epoch") {
    std::from_chars(words[3].data(), words[3].data() + words[3].size(), epoch);
  }
  return epoch;
}

}  // namespace

RunFolder::RunFolder(const RunOptions& options)
    : path_(choose_folder(options)), settings_(options.settings) {
  check(options);
  lock();
  remove_partial_files(path_);
  remove_partial_files(path_ / kCheckpoints);
  if (options.resume) load_checkpoint();
  write_atomically(path_ / kSettingsFile, settings_json(settings_));
  rewind_records();
  log_.emplace(path_ / kLogFile);
}

void RunFolder::check(const RunOptions& options) {
  const fs::path& dir = options.dir;
  if (dir.empty() || !is_there(dir)) return;
  if (!fs::is_directory(dir)) {
    throw InputError(fmt::format("run.dir {} is a file", dir.string()), "name a new folder");
  }
  // A copy of a run may have lost its dot files.
  const bool is_run = is_there(dir / kLockFile) || !CheckpointStore(dir / kCheckpoints).empty();
  if (!is_run && has_content(dir)) {
    throw InputError(fmt::format("run.dir {} holds other files", dir.string()),
                     "name a new or an empty folder");
  }
  if (!options.resume && has_results(dir)) {
    throw InputError(fmt::format("run.dir {} already holds a run", dir.string()),
                     "add --resume to carry it on, or name another folder");
  }
}

void RunFolder::lock() {
  std::error_code error;
  fs::create_directories(path_, error);
  if (!error) {
    lock_ = FileDescriptor(open((path_ / kLockFile).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
    if (!lock_) error.assign(errno, std::generic_category());
  }
  if (error) {
    throw InputError(fmt::format("cannot write to {}: {}", path_.string(), error.message()),
                     "set run.dir to a folder that you can write to");
  }
  // Any other failure means that this file system has no locks.
  if (flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw InputError(fmt::format("another process is training in {}", path_.string()),
                     "wait for it or stop it, or name another run.dir");
  }
}

void RunFolder::load_checkpoint() {
  checkpoint_ = CheckpointStore(path_ / kCheckpoints).load_newest();
  if (!checkpoint_) {
    // Weights are written after their checkpoint, so these cannot be from a killed run.
    if (is_there(path_ / "model.safetensors")) {
      throw InputError(
          fmt::format("{} has trained weights but no sound checkpoint", path_.string()),
          "to train on from them, give model.weights and another run.dir; to start afresh here, "
          "move its .safetensors files away");
    }
    return log::info("resume     there is no checkpoint yet, so the run starts afresh");
  }
  const Differences differences = compare_settings(checkpoint_->settings, settings_);
  if (!differences.refused.empty()) {
    throw InputError(fmt::format("cannot resume {}, which was trained otherwise:\n  {}",
                                 path_.string(), join(differences.refused, "\n  ")),
                     "undo those changes, or start a new run by leaving out --resume");
  }
  log::info(fmt::format("resume     from step {}, with {} epochs done",
                        human_count(checkpoint_->progress.step),
                        checkpoint_->progress.finished_epochs()));
  for (const std::string& change : differences.allowed) log::info("resume     " + change);
}

// Epochs after the checkpoint will be trained, and reported, again.
void RunFolder::rewind_records() const {
  const std::vector<Metrics> none;
  const std::vector<Metrics>& history = checkpoint_ ? checkpoint_->progress.history : none;
  std::string metrics;
  for (const Metrics& epoch : history) metrics += metrics_json(epoch) + '\n';
  write_atomically(path_ / kMetricsFile, metrics);

  if (!is_there(path_ / kLogFile)) return;
  const std::string old_log = read_file(path_ / kLogFile);
  std::string kept;
  for (const std::string_view line : split(old_log, '\n')) {
    if (!line.empty() && epoch_of_log_line(line) <= std::ssize(history)) {
      kept.append(line) += '\n';
    }
  }
  write_atomically(path_ / kLogFile, kept);
}

std::optional<Checkpoint> RunFolder::take_checkpoint() {
  return std::exchange(checkpoint_, std::nullopt);
}

void RunFolder::save_checkpoint(const Progress& progress, RawTensors tensors) const {
  CheckpointStore(path_ / kCheckpoints).save({progress, settings_, std::move(tensors)});
}

void RunFolder::append_metrics(const Metrics& metrics) const {
  const fs::path file = path_ / kMetricsFile;
  const std::string line = metrics_json(metrics) + '\n';
  const FileDescriptor out(open(file.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (!out) throw_file_error("write", file, errno);
  const ssize_t written = write(out.get(), line.data(), line.size());
  if (written != std::ssize(line)) throw_file_error("write", file, written < 0 ? errno : ENOSPC);
}

}  // namespace ferry
