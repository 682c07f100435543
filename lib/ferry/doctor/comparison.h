// `ferry bench --compare`: the usual tuning advice, tried one factor at a time.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace ferry::doctor {

struct ComparisonOptions {
  // Images to train on; empty for the bundled digits.
  std::filesystem::path data;
  // Over the baseline, in every run.
  std::vector<std::string> overrides;
  // 0: up to 1,000, as many as the baseline takes about 15 seconds for.
  int steps = 0;
  // By default the one installed with this.
  std::filesystem::path train_program;
};

struct Trial {
  std::string factor;
  std::string setting;
  // Empty when the run failed.
  std::optional<double> images_per_second;
  double data_wait_fraction = 0;
  // The run's bottleneck, or why it failed.
  std::string remark;
};

struct Comparison {
  // What ran on what, a line each.
  std::vector<std::string> conditions;
  // The baseline comes first, and again last, to show the noise.
  std::vector<Trial> trials;
};

// Trains once for each trial, in a child process, with the pixel cache off. Only a copy of the
// data is left behind, in the cache.
Comparison compare_settings(const ComparisonOptions& options);

std::string to_text(const Comparison& comparison);

}  // namespace ferry::doctor
