#pragma once

#include <atomic>
#include <functional>
#include <vector>

#include <ferry/run/options.h>
#include <ferry/run/progress.h>
#include <ferry/tensor/batch.h>
#include <ferry/tensor/model.h>
#include <ferry/train/task.h>

namespace ferry {

class RunFolder;

/// Trains a model in mixed precision, validates it after each epoch, and keeps its run folder.
///
///   Trainer trainer(net, classification(), {.lr = 0.1}, {.epochs = 30});
///   Metrics result = trainer.fit(train_batches, &val_batches);
class Trainer {
 public:
  Trainer(Model model, Task task, const OptimizerOptions& optimizer, TrainOptions options);

  /// Called with each epoch's figures before they are recorded; it may add its own.
  void on_epoch_end(std::function<void(Metrics&)> callback);
  /// Called between steps, about twice a second.
  void on_progress(std::function<void()> callback);
  /// A checkpoint follows the step under way. May be called from any thread.
  void request_checkpoint() { checkpoint_requested_ = true; }

  /// Moves the model to the batches' device and trains it, from the folder's checkpoint if it has
  /// one. Returns the last epoch's figures, with `best_epoch` and `total_seconds`. After a stop
  /// request or a failure of the data, it saves a checkpoint before it throws.
  Metrics fit(BatchSource& train, BatchSource* val = nullptr, RunFolder* folder = nullptr);

 private:
  class Fit;

  Model model_;
  Task task_;
  OptimizerOptions optimizer_;
  TrainOptions options_;
  std::vector<std::function<void(Metrics&)>> on_epoch_end_;
  std::vector<std::function<void()>> on_progress_;
  std::atomic<bool> checkpoint_requested_ = false;
};

}  // namespace ferry
