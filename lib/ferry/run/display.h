#pragma once

#include <cstdint>
#include <string>

#include <ferry/base/stopwatch.h>
#include <ferry/run/progress.h>

namespace ferry {

// Shows a run's progress: a bar on a terminal, and elsewhere a plain line now and then.
class ProgressDisplay {
 public:
  ProgressDisplay(int64_t epochs, int64_t steps_per_epoch, int64_t last_step);
  ~ProgressDisplay();

  // How often `update` should be called.
  static constexpr double kIntervalSeconds = 0.5;

  // The rate is of samples that are no images.
  void count_samples() { unit_ = "samples"; }

  void update(const Progress& progress);
  void finish_epoch(const Metrics& metrics);

 private:
  int64_t epochs_;
  int64_t steps_per_epoch_;
  int64_t last_step_;
  const char* unit_ = "img";
  // The pace is taken from the first update on, which leaves start-up out.
  int64_t first_step_ = -1;
  Stopwatch since_first_;
  Stopwatch since_line_;
};

// "val_accuracy 95.10%, val_loss 0.1612" for the figures whose names start with `prefix`.
std::string describe_metrics(const Metrics& metrics, const std::string& prefix);

}  // namespace ferry
