// What a run reports.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace ferry {

/// Figures under the names that metrics.jsonl gives them, such as `train_loss` and `val_accuracy`.
using Metrics = std::map<std::string, double>;

/// What a finished run comes to; also its summary.json.
struct Summary {
  std::vector<std::string> classes;
  int64_t train_samples = 0;
  int64_t val_samples = 0;
  std::vector<std::string> skipped_files;
  /// `stage`, `device`, `precision` and the like.
  std::map<std::string, std::string> facts;
  /// The last epoch's, and the run's totals.
  Metrics metrics;
};

}  // namespace ferry
