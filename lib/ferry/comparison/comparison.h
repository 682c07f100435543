// Groups runs that differ only in their seed and fold, and ranks the groups.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <ferry/run/progress.h>

namespace ferry {

struct RunRecord {
  enum class Status { finished, unfinished, pruned, failed };

  std::string name;
  Status status = Status::unfinished;
  // Why it failed.
  std::string error;
  // As the run's marker has them, without the keys that only suit a run to its machine.
  FlatSettings settings;
  std::vector<Metrics> history;
  // The figure that marked its best epoch, if it says so.
  std::optional<Figure> score;

  std::string setting(const std::string& key, const std::string& otherwise = "") const {
    return settings.contains(key) ? settings.at(key) : otherwise;
  }
};

const char* name_of(RunRecord::Status status);

// A folder that is not a run is an InputError.
RunRecord read_run_record(const std::filesystem::path& folder);

struct Comparison {
  struct Setting {
    // One for each of `keys`.
    std::vector<std::string> values;
    // Places in `runs`, and the last scores of those that finished.
    std::vector<size_t> members;
    std::vector<double> scores;

    bool is_complete() const { return scores.size() == members.size(); }
  };

  // `metric` names the score; if it is empty, the runs do.
  explicit Comparison(std::vector<RunRecord> runs, const std::string& metric = "");

  // Returns "optimizer.lr=0.1, model.name=resnet18".
  std::string label_of(const Setting& setting) const;
  // Says whether the best setting is really ahead of the next.
  std::string verdict() const;

  std::vector<RunRecord> runs;
  Figure score;
  // Those in which the runs differ, apart from the seed and the fold.
  std::vector<std::string> keys;
  // The best comes first, and those with a run that did not finish come last.
  std::vector<Setting> settings;
};

}  // namespace ferry
