// What a pass over labelled samples shows about a model.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include <ferry/report/overlay.h>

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

// Counts by true class and predicted class. Cells that would be 0 are absent.
using Confusion = std::map<std::pair<int64_t, int64_t>, int64_t>;

// A small copy of an RGB image, with a class for each pixel.
struct MaskExample {
  uint32_t sample = 0;
  Size size;
  std::vector<uint8_t> pixels;
  std::vector<uint8_t> truth;
  std::vector<uint8_t> guess;
};

// What one pass saw, before any work that training should not wait for.
struct Observations {
  // Of a classifier.
  std::vector<Prediction> predictions;
  // Of a segmenter.
  Confusion pixels;
  std::vector<MaskExample> examples;

  bool empty() const { return predictions.empty() && pixels.empty(); }
};

// The pictures are addresses that hold their own data.
struct Overlays {
  uint32_t sample = 0;
  std::string truth;
  std::string guess;
};

struct Findings {
  // Counted from 1; 0 when there are no findings.
  int64_t epoch = 0;
  bool of_pixels = false;
  Confusion confusion;
  // Those that gave their true class the least, worst first.
  std::vector<Prediction> worst;
  std::vector<Overlays> overlays;
};

Findings examine(const Observations& seen, int64_t epoch);

struct ClassScore {
  // Images, or pixels.
  int64_t samples = 0;
  int64_t predicted = 0;
  int64_t right = 0;

  double iou() const {
    return static_cast<double>(right) / static_cast<double>(samples + predicted - right);
  }
  // NaN for a class with no samples, or that was never predicted.
  double recall() const { return static_cast<double>(right) / static_cast<double>(samples); }
  double precision() const { return static_cast<double>(right) / static_cast<double>(predicted); }
};

std::vector<ClassScore> score_classes(const Findings& findings, size_t classes);

}  // namespace ferry::report
