#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <ferry/run/metrics.h>

namespace ferry {

// Settings as text, under their dotted keys.
using FlatSettings = std::map<std::string, std::string>;

// The epoch under way.
struct EpochTotals {
  int64_t steps = 0;
  int64_t samples = 0;
  // Of the finite losses.
  double loss_sum = 0;
  int64_t loss_count = 0;
  double seconds = 0;
  double data_wait_seconds = 0;
};

// How far a run has come. With the tensors, it is all that a checkpoint holds.
struct Progress {
  int64_t step = 0;
  // One for each finished epoch.
  std::vector<Metrics> history;
  EpochTotals current;
  int64_t non_finite_streak = 0;
  // Higher is better.
  std::optional<double> best_score;
  int64_t best_epoch = 0;
  double seconds = 0;

  int64_t finished_epochs() const { return static_cast<int64_t>(history.size()); }
};

}  // namespace ferry
