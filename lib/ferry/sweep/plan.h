// The trials that a sweep's arguments stand for.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <ferry/experiment/settings.h>

namespace ferry {

struct SweepOptions {
  std::filesystem::path config;
  std::vector<std::string> overrides;
  // Each is KEY=A,B or KEY=LOW..HIGH or KEY=log:LOW..HIGH.
  std::vector<std::string> varied;
  // With more than 0, that many settings are drawn at random in place of the whole grid.
  int draws = 0;
  int seeds = 1;
  int folds = 0;
  bool prunes = false;

  // These do not change the results.
  std::filesystem::path out;
  // How many processes train at once. 0 is one for each GPU.
  int jobs = 0;
  bool retries_failed = false;
};

struct Trial {
  // Of its folder.
  std::string name;
  // Counted from 0. A setting's repeats are its seeds and folds.
  int setting = 0;
  int repeat = 0;
  // The varied keys as they were typed, with the seed and any fold.
  FlatSettings changes;
};

struct SweepPlan {
  // Checks the config of every trial, and does no work.
  explicit SweepPlan(const SweepOptions& options);

  Settings settings_of(const Trial& trial) const;
  // Returns "optimizer.lr=0.1 seed=2", with only what differs between trials.
  std::string describe(const Trial& trial) const;

  SweepOptions options;
  // They fix the split, and apply to every trial.
  std::vector<std::string> overrides;
  int folds = 0;
  // A setting's repeats follow one another.
  std::vector<Trial> trials;
};

}  // namespace ferry
