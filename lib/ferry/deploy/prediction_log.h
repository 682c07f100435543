#pragma once

#include <memory>
#include <vector>

#include <ferry/loader/loader.h>
#include <ferry/report/findings.h>
#include <ferry/train/task.h>

namespace ferry {

// Passes on a validation loader's batches, and notes what a classifier made of each sample. The
// notes stay on the device until they are taken, and a CUDA graph may capture their making.
class PredictionLog final : public BatchSource {
 public:
  explicit PredictionLog(Loader& loader);

  // Validate with the task that this returns, on the batches that this object gives.
  Task watch(Task task) const;
  // Those of the last pass.
  std::vector<report::Prediction> take();

  at::Device device() const override { return loader_.device(); }
  int64_t batches_per_epoch() const override { return loader_.batches_per_epoch(); }
  void start(int64_t epoch, int64_t first_batch) override;
  std::optional<Batch> next() override;
  void settled() override { loader_.settled(); }

 private:
  class Watcher;

  Loader& loader_;
  // A row for each sample of the batch under way, always in the same memory.
  std::shared_ptr<at::Tensor> latest_;
  at::Tensor rows_;
  std::vector<uint32_t> samples_;
  int64_t copied_ = 0;
};

}  // namespace ferry
