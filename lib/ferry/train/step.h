#pragma once

#include <optional>
#include <set>

#include <ferry/dist/data_parallel.h>
#include <ferry/formats/safetensors.h>
#include <ferry/optim/grad_scaler.h>
#include <ferry/optim/optimizer.h>
#include <ferry/tensor/backup.h>
#include <ferry/train/captured_call.h>
#include <ferry/train/task.h>

namespace ferry {

struct StepOptions {
  at::Device device = at::kCPU;
  // Not `automatic`.
  Precision precision = Precision::fp32;
  bool cuda_graph = false;
  // A graph needs it to use NCCL, or to be this process alone.
  Group group;
  // As in TrainOptions.
  bool split_batches = false;
  // Keeps the state that warming up must undo off the GPU, so that its peak is the step's alone.
  bool backs_up_on_host = false;
};

// Forward, loss, backward, scaler and optimizer for a model that is on its device: on a GPU,
// optionally as one CUDA graph. Use it under a ComputeStream.
class TrainStep {
 public:
  TrainStep(Model model, Loss loss, const OptimizerOptions& optimizer, const StepOptions& options);

  // Tunes and captures on batches like these, and leaves the state as it was. The first `run`
  // implies it.
  void prepare(const Batches& batches);

  // Starts another run from the model's present weights, with the same graphs.
  void restart();

  // One update from the mean gradient of `batches`. Their mean loss is good until the next call.
  // If one rank does not fit its graph, all must run `eagerly`.
  const at::Tensor& run(const Batches& batches, double lr, bool eagerly = false);
  bool fits_graph(const Batches& batches) const {
    return graphs_.empty() || graphs_.front().call->has_form_of(batches);
  }

  // All that a step changes, but for the random generators.
  NamedTensors state() const;

  Optimizer& optimizer() { return optimizer_; }
  const GradScaler& scaler() const { return scaler_; }
  const CapturedCall* captured() const {
    return graphs_.empty() ? nullptr : graphs_.front().call.get();
  }

 private:
  struct SavedState {
    Backup tensors;
    RawTensors generators;
  };

  struct StepGraph {
    std::unique_ptr<CapturedCall> call;
    at::Tensor loss;
  };

  at::Tensor compute(const Batches& batches);
  void capture(const Batches& batches);
  void capture_if_recurring(const Batches& batches);
  bool may_split(const Batch& batch) const;
  bool split_further(const Batch& batch);
  void try_validation(const Batch& batch) const;
  SavedState save_state() const;
  void return_to(const SavedState& saved);
  std::optional<int64_t> parts_that_fit(const Batch& batch);
  [[noreturn]] void explain_out_of_memory(const Batches& batches, const SavedState& before);

  Model model_;
  Loss loss_;
  StepOptions options_;
  // Before the optimizer, which copies the weights that this has made alike.
  std::optional<DataParallel> parallel_;
  Optimizer optimizer_;
  GradScaler scaler_;
  // There is one for each form of batches, and they share their memory.
  std::vector<StepGraph> graphs_;
  // The forms that have run without a graph.
  std::set<BatchForm> warm_forms_;
  // Once the first graph has been in the way of a larger batch, no more are made.
  bool may_capture_ = true;
  at::Tensor eager_loss_;
  // Each batch is taken in this many parts.
  int64_t parts_ = 1;
};

}  // namespace ferry
