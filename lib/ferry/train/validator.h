#pragma once

#include <optional>

#include <ferry/train/step.h>

namespace ferry {

// Runs a model over a validation split, counting every sample once.
class Validator {
 public:
  Validator(Model model, Task task, const StepOptions& options);

  // `val_loss` and the task's metrics; empty if there was no sample.
  Metrics run(BatchSource& batches, const CapturedCall* share_memory_with = nullptr);

  // Higher is better.
  std::optional<double> score(const Metrics& metrics) const;

 private:
  void add(const Batch& batch);
  void reset();

  Model model_;
  Task task_;
  StepOptions options_;
  at::Tensor loss_sum_;
  std::optional<CapturedCall> captured_;
};

}  // namespace ferry
