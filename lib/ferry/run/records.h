// The JSON that a run folder holds.
#pragma once

#include <string>
#include <vector>

#include <ferry/run/progress.h>

namespace ferry {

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

std::string summary_json(const Summary& summary);

// One line, without its end. A figure that is not finite becomes null.
std::string metrics_json(const Metrics& metrics,
                         const std::map<std::string, std::string>& facts = {});

std::string progress_json(const Progress& progress);
std::string settings_json(const FlatSettings& settings);

// Both throw InputError.
Progress parse_progress(const std::string& json);
FlatSettings parse_settings(const std::string& json);

}  // namespace ferry
