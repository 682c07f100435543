#include <ferry/run/folder.h>

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <ctime>

#include <ferry/base/error.h>
#include <ferry/base/log_file.h>
#include <ferry/base/text.h>
#include <ferry/run/marker.h>
#include <ferry/run/records.h>
#include <ferry/run/resume_rules.h>
#include <ferry/run/saver.h>

namespace ferry {
namespace {
namespace fs = std::filesystem;

constexpr const char* kLockFile = ".lock";
constexpr const char* kMetricsFile = "metrics.jsonl";
constexpr const char* kLogFile = "train.log";
constexpr const char* kUnwritableHint = "set run.dir to a folder that you can write to";

bool has_weights(const Directory& folder) {
  return folder.has(kLastWeightsFile) || folder.has(kBestWeightsFile);
}

// A run that failed before its first result has nothing to lose.
bool has_results(const Directory& folder) {
  return has_weights(folder) || !folder.list(kCheckpointFolder).empty() ||
         (folder.has(kMetricsFile) && !folder.read(kMetricsFile).empty());
}

// For NAME.PID-COUNT.partial, which Directory::write leaves if it is killed, returns NAME.
std::string_view target_of_partial(std::string_view name) {
  constexpr std::string_view kEnding = ".partial";
  if (!name.ends_with(kEnding)) return {};
  name.remove_suffix(kEnding.size());
  const size_t dot = name.find_last_not_of("0123456789-");
  const bool has_numbers = dot != name.npos && name[dot] == '.' && name.find('-', dot) != name.npos;
  return has_numbers ? name.substr(0, dot) : std::string_view();
}

// Whether it is empty, apart from what a run leaves that is killed before it has its marker.
bool is_unused(const Directory& folder) {
  return std::ranges::all_of(folder.list(), [&](const std::string& name) {
    return (name == kLockFile && folder.read(name).empty()) ||
           target_of_partial(name) == kMarkerFile;
  });
}

void check_contents(const Directory& folder, bool resume) {
  if (is_unused(folder)) return;
  if (!read_marker(folder)) {
    throw InputError(fmt::format("run.dir {} holds other files", folder.path().string()),
                     "name a new or an empty folder");
  }
  if (!resume && has_results(folder)) {
    throw InputError(fmt::format("run.dir {} already holds a run", folder.path().string()),
                     "add --resume to carry it on, or name another folder");
  }
}

fs::path make_new_folder(const std::string& name) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  std::array<char, 32> stamp{};
  std::strftime(stamp.data(), stamp.size(), "%Y%m%d-%H%M%S", localtime_r(&now, &local));
  std::error_code error;
  fs::create_directories(kRunsFolder, error);
  for (int attempt = 1; !error; ++attempt) {
    const std::string suffix = attempt == 1 ? "" : fmt::format("-{}", attempt);
    fs::path folder = fs::path(kRunsFolder) / fmt::format("{}-{}{}", stamp.data(), name, suffix);
    if (fs::create_directory(folder, error)) return folder;
  }
  throw InputError(
      fmt::format("cannot create {}: {}", fs::absolute(kRunsFolder).string(), error.message()),
      kUnwritableHint);
}

Directory lock_folder(const RunOptions& options) {
  RunFolder::check(options);
  const fs::path path = options.dir.empty() ? make_new_folder(options.name) : options.dir;
  std::error_code error;
  fs::create_directories(path, error);
  if (!error && access(path.c_str(), W_OK) != 0) error.assign(errno, std::generic_category());
  if (error) {
    throw InputError(fmt::format("cannot write to {}: {}", path.string(), error.message()),
                     kUnwritableHint);
  }
  Directory folder(path);
  if (!folder.try_lock(kLockFile)) {
    throw InputError(fmt::format("another process is training in {}", path.string()),
                     "wait for it or stop it, or name another run.dir");
  }
  // Another process may have used the folder between the first check and the lock.
  check_contents(folder, options.resume);
  return folder;
}

// Only the lock's holder writes these files, so a process that was killed has left them.
void remove_partial_files(const Directory& folder) {
  constexpr std::array<std::string_view, 14> kOwnFiles{kMarkerFile,
                                                       kMetricsFile,
                                                       kLogFile,
                                                       kLastWeightsFile,
                                                       kBestWeightsFile,
                                                       "config.yaml",
                                                       "environment.json",
                                                       "summary.json",
                                                       "report.html",
                                                       ".findings.json",
                                                       kHeldOutFile,
                                                       "config.json",
                                                       "tokenizer_config.json",
                                                       "vocab.txt"};
  for (const std::string& name : folder.list()) {
    const std::string_view target = target_of_partial(name);
    if (std::ranges::count(kOwnFiles, target) > 0 || target.ends_with(".ferry"))
      folder.remove(name);
  }
  for (const std::string& name : folder.list(kCheckpointFolder)) {
    if (is_checkpoint_name(target_of_partial(name)))
      folder.remove(fs::path(kCheckpointFolder) / name);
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

LockedRun::LockedRun(const RunOptions& options) : directory(lock_folder(options)) {
  remove_partial_files(directory);
  if (options.resume) checkpoint = CheckpointStore(directory).load_newest();
}

RunFolder::RunFolder(LockedRun locked, const RunOptions& options)
    : directory_(std::move(locked.directory)),
      settings_(options.settings),
      checkpoint_(std::move(locked.checkpoint)),
      saver_(std::make_unique<Saver>(*this)) {
  if (options.resume) check_resume(options.traits);
}

RunFolder::RunFolder(const RunOptions& options) : RunFolder(LockedRun(options), options) {
  begin([] {});
}

RunFolder::~RunFolder() { close_log(); }

void RunFolder::begin(std::function<void()> describe) {
  // A resumed run reads its rewound records at once.
  const bool is_late = saves_late && !checkpoint_;
  const auto history = checkpoint_ ? checkpoint_->progress.history : std::vector<Metrics>();
  begun_ = std::async(is_late ? std::launch::async : std::launch::deferred,
                      [this, history, describe = std::move(describe)] {
                        write_marker(directory_, settings_);
                        rewind_records(history);
                        log::copy_to(directory_.open_to_append(kLogFile));
                        describe();
                      });
  if (!is_late) wait_until_begun();
}

void RunFolder::close_log() {
  if (begun_.valid()) begun_.wait();
  if (std::exchange(has_log_, false)) log::copy_to(FileDescriptor());
}

void RunFolder::check(const RunOptions& options) {
  const fs::path& dir = options.dir;
  if (std::error_code ignored; dir.empty() || !fs::exists(dir, ignored)) return;
  if (!fs::is_directory(dir)) {
    throw InputError(fmt::format("run.dir {} is a file", dir.string()), "name a new folder");
  }
  check_contents(Directory(dir), options.resume);
}

void RunFolder::check_resume(const KeyTraits& traits) const {
  if (!checkpoint_) {
    // Weights are written after their checkpoint, so these cannot be from a killed run.
    if (has_weights(directory_)) {
      throw InputError(
          fmt::format("{} has trained weights but no sound checkpoint", path().string()),
          "to train on from them, give model.weights and another run.dir; to start afresh here, "
          "move its .safetensors files away");
    }
    return log::info("resume     there is no checkpoint yet, so the run starts afresh");
  }
  const Differences differences =
      require_resumable(path(), checkpoint_->settings, settings_, traits);
  log::info(fmt::format("resume     from step {}, with {} epochs done",
                        human_count(checkpoint_->progress.step),
                        checkpoint_->progress.finished_epochs()));
  for (const std::string& change : differences.allowed) log::info("resume     " + change);
}

// Epochs after the checkpoint will be trained, and reported, again.
void RunFolder::rewind_records(const std::vector<Metrics>& history) const {
  std::string metrics;
  for (const Metrics& epoch : history) metrics += metrics_json(epoch) + '\n';
  directory_.write(kMetricsFile, metrics);

  const std::string old_log = directory_.has(kLogFile) ? directory_.read(kLogFile) : "";
  std::string kept;
  for (const std::string_view line : split(old_log, '\n')) {
    if (!line.empty() && epoch_of_log_line(line) <= std::ssize(history)) {
      kept.append(line) += '\n';
    }
  }
  directory_.write(kLogFile, kept);
}

std::optional<Checkpoint> RunFolder::take_checkpoint() {
  return std::exchange(checkpoint_, std::nullopt);
}

void RunFolder::save_checkpoint(const Progress& progress, RawTensors tensors) const {
  CheckpointStore(directory_).save({progress, settings_, std::move(tensors)});
}

void RunFolder::append_metrics(const Metrics& metrics) const {
  wait_until_begun();
  directory_.append(kMetricsFile, metrics_json(metrics) + '\n');
}

void RunFolder::check_log() const {
  if (const int error = log::file_error()) throw_file_error("write", path() / kLogFile, error);
}

}  // namespace ferry
