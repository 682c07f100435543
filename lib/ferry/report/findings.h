// What a pass over labelled samples shows about a classifier.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <utility>
#include <vector>

namespace ferry::report {

struct Prediction {
  // Its index in the dataset.
  uint32_t sample = 0;
  int64_t truth = 0;
  int64_t guess = 0;
  // Natural logarithms, which still tell confident mistakes apart.
  float log_truth_probability = 0;
  float log_guess_probability = 0;
};

struct Findings {
  // Counted from 1; 0 when there are no findings.
  int64_t epoch = 0;
  // Samples by true class and predicted class. Cells that would be 0 are absent.
  std::map<std::pair<int64_t, int64_t>, int64_t> confusion;
  // Those that gave their true class the least, worst first.
  std::vector<Prediction> worst;
};

Findings examine(std::span<const Prediction> predictions, int64_t epoch);

struct ClassScore {
  int64_t samples = 0;
  int64_t predicted = 0;
  int64_t right = 0;

  // NaN for a class with no samples, or that was never predicted.
  double recall() const { return static_cast<double>(right) / static_cast<double>(samples); }
  double precision() const { return static_cast<double>(right) / static_cast<double>(predicted); }
};

std::vector<ClassScore> score_classes(const Findings& findings, size_t classes);

}  // namespace ferry::report
