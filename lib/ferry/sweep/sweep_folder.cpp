#include <ferry/sweep/sweep_folder.h>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <ferry/base/escape.h>
#include <ferry/base/text.h>

namespace ferry {
namespace {
namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr int kSweepFormat = 1;
constexpr const char* kSweepFile = "sweep.json";
constexpr const char* kSweepLock = ".lock";
// It holds each trial's lock, and the errors of those that failed.
constexpr const char* kTrialNotes = ".trials";

std::string error_file_of(const Trial& trial) {
  return fmt::format("{}/{}.error", kTrialNotes, trial.name);
}

Json json_of(const FlatSettings& settings) {
  Json json = Json::object();
  for (const auto& [key, value] : settings) json[escape_non_utf8(key)] = escape_non_utf8(value);
  return json;
}

Json json_of(const SweepPlan& plan) {
  const Settings first = plan.settings_of(plan.trials[0]);
  const KeyTraits traits = key_traits(first);
  FlatSettings shared = flat_settings(first);
  std::erase_if(shared,
                [&](const auto& entry) { return traits.has(entry.first, detail::kTuning); });
  shared["--prune"] = plan.options.prunes ? "true" : "false";
  Json json{{"format", kSweepFormat}, {"settings", json_of(shared)}};
  for (const Trial& trial : plan.trials) json["trials"][trial.name] = json_of(trial.changes);
  return json;
}

Json read_sweep_file(const fs::path& folder) {
  const fs::path file = folder / kSweepFile;
  Json json = Json::parse(read_file(file), nullptr, /*allow_exceptions=*/false);
  if (!json.is_object() || !json["format"].is_number() || !json["settings"].is_object() ||
      !json["trials"].is_object()) {
    throw InputError(file.string() + " is damaged, or is not Ferry's",
                     "restore it, or give --out another folder");
  }
  if (json["format"] > kSweepFormat)
    throw InputError(file.string() + " is from a newer Ferry", "update Ferry");
  return json;
}

// A key that only one side has was added by another release.
void require_same_sweep(const Json& before, const Json& now, const fs::path& folder) {
  std::vector<std::string> changes;
  if (before["trials"] != now["trials"]) changes.emplace_back("the varied keys, seeds or folds");
  for (const auto& item : now["settings"].items()) {
    const Json old = before["settings"].value(item.key(), item.value());
    if (old != item.value())
      changes.push_back(fmt::format("{}: {} -> {}", item.key(), old.dump(), item.value().dump()));
  }
  if (changes.empty()) return;
  throw InputError(fmt::format("{} holds another sweep, which differs in:\n  {}", folder.string(),
                               join(changes, "\n  ")),
                   "undo those changes to carry it on, or give --out another folder");
}

Directory make_sweep_folder(const fs::path& path) {
  std::error_code error;
  if (fs::is_directory(path, error) && !is_sweep_folder(path)) {
    for (const std::string& name : Directory(path).list()) {
      // A sweep that was killed at its very start may have left these.
      if (name == kSweepLock || (name.starts_with(kSweepFile) && name.ends_with(".partial")))
        continue;
      throw InputError(fmt::format("--out {} holds other files", path.string()),
                       "name a new or an empty folder");
    }
  }
  fs::create_directories(path, error);
  if (error)
    throw InputError(fmt::format("cannot create {}: {}", path.string(), error.message()),
                     "give --out a folder that you can write to");
  return Directory(path);
}

}  // namespace

SweepFolder::SweepFolder(const SweepPlan& plan, bool is_first_process)
    : plan_(plan), directory_(make_sweep_folder(plan.options.out)) {
  if (!is_first_process) return;
  const fs::path& path = directory_.path();
  const Json now = json_of(plan);
  if (is_sweep_folder(path)) require_same_sweep(read_sweep_file(path), now, path);
  if (!directory_.try_lock(kSweepLock))
    throw InputError("another sweep is running in " + path.string(), "wait for it, or stop it");
  if (!is_sweep_folder(path)) directory_.write(kSweepFile, now.dump(2) + '\n');
  directory_.make_subfolder(kTrialNotes);
  for (const Trial& trial : plan.trials) {
    if (plan.options.retries_failed) directory_.remove(error_file_of(trial));
  }
}

std::optional<FileLock> SweepFolder::claim(const Trial& trial) const {
  FileLock lock(directory_.path() / kTrialNotes / (trial.name + ".lock"));
  return lock.try_lock() ? std::optional(std::move(lock)) : std::nullopt;
}

RunRecord SweepFolder::record_of(const Trial& trial) const {
  RunRecord record;
  if (directory_.has(trial.name + "/summary.json")) record = read_run_record(path_of(trial));
  record.name = trial.name;
  const std::string split = record.setting("dataset.names_and_labels");
  record.settings = trial.changes;
  if (!split.empty()) record.settings["dataset.names_and_labels"] = split;
  if (trial.changes.contains("data.fold"))
    record.settings["data.folds"] = std::to_string(plan_.folds);
  if (record.status != RunRecord::Status::unfinished) return record;
  if (directory_.has(error_file_of(trial))) {
    record.status = RunRecord::Status::failed;
    record.error = directory_.read(error_file_of(trial));
  } else if (plan_.options.prunes && trial.repeat > 0 &&
             record_of(*(&trial - trial.repeat)).status == RunRecord::Status::pruned) {
    record.status = RunRecord::Status::pruned;
  }
  return record;
}

void SweepFolder::note_failure(const Trial& trial, const std::string& error) const {
  directory_.write(error_file_of(trial), error);
}

void SweepFolder::note_best(const std::vector<std::string>& runs) const {
  Json json = read_sweep_file(directory_.path());
  json["best"] = runs;
  directory_.write(kSweepFile, json.dump(2) + '\n');
}

bool is_sweep_folder(const fs::path& folder) {
  std::error_code ignored;
  return fs::exists(folder / kSweepFile, ignored);
}

std::vector<fs::path> best_runs_of(const fs::path& sweep) {
  std::vector<fs::path> runs;
  for (const Json& name : read_sweep_file(sweep).value("best", Json::array())) {
    if (name.is_string()) runs.push_back(sweep / name.get<std::string>());
  }
  if (runs.empty())
    throw InputError("the sweep in " + sweep.string() + " has no best setting yet",
                     "repeat its command to finish it, or name one of its runs");
  return runs;
}

}  // namespace ferry
