#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include <ferry/run/metrics.h>
#include <ferry/run/options.h>
#include <ferry/tensor/batch.h>
#include <ferry/tensor/model.h>
#include <ferry/train/task.h>

namespace ferry {

class Collector;
class Group;
class RunFolder;
class TrainStep;

/// Trains a model in mixed precision, validates it after each epoch, and keeps its run folder.
///
///   Trainer trainer(net, classification(), {.lr = 0.1}, {.epochs = 30, .run_dir = "runs/net"});
///   Metrics result = trainer.fit(train_batches, val_batches);
///
/// Callbacks run on the thread that called `fit`, and may change the values of the weights.
class Trainer {
 public:
  /// An option that is out of range is an InputError.
  Trainer(Model model, Task task, const OptimizerOptions& optimizer, TrainOptions options);
  /// With no metric.
  Trainer(Model model, Loss loss, const OptimizerOptions& optimizer, TrainOptions options)
      : Trainer(std::move(model), Task{std::move(loss)}, optimizer, std::move(options)) {}

  /// Called before each epoch, counted from 0, and again when a run resumes within it.
  void on_epoch_begin(std::function<void(int64_t epoch)> callback);
  /// Called after each step, counted from 1. The loss is good until the call returns, and reading
  /// it waits for the device.
  void on_step(std::function<void(int64_t step, const at::Tensor& loss)> callback);
  /// Called between steps, about twice a second.
  void on_progress(std::function<void()> callback);
  /// Called with each epoch's figures before they are recorded; it may add its own.
  void on_epoch_end(std::function<void(Metrics&)> callback);

  /// Trains together with the other processes of the group, each on its share of the batches.
  void set_group(const Group& group);

  /// A checkpoint follows the step under way. May be called from any thread.
  void request_checkpoint() { checkpoint_requested_ = true; }
  /// The epoch under way is the last. May be called from any thread.
  void stop_after_epoch() { last_epoch_ = true; }

  /// Moves the model to the batches' device and trains it. Returns the last epoch's figures, with
  /// `total_seconds` and, after validation, `best_epoch`. After a stop request or a failure of the
  /// data, it saves a checkpoint before it throws.
  Metrics fit(BatchSource& train) { return fit(train, nullptr); }
  Metrics fit(BatchSource& train, BatchSource& val) { return fit(train, &val); }
  /// `val` may be null.
  Metrics fit(BatchSource& train, BatchSource* val);

  // For Ferry's own use: these types are not public. `kept` is the step of an earlier run, or
  // empty, and gets this run's step if it ends well.
  Metrics fit(BatchSource& train, BatchSource* val, RunFolder* folder,
              Collector* observer = nullptr, std::shared_ptr<TrainStep>* kept = nullptr);

 private:
  class Fit;

  Model model_;
  Task task_;
  OptimizerOptions optimizer_;
  TrainOptions options_;
  std::shared_ptr<const Group> group_;
  std::vector<std::function<void(int64_t)>> on_epoch_begin_;
  std::vector<std::function<void(int64_t, const at::Tensor&)>> on_step_;
  std::vector<std::function<void()>> on_progress_;
  std::vector<std::function<void(Metrics&)>> on_epoch_end_;
  std::atomic<bool> checkpoint_requested_ = false;
  std::atomic<bool> last_epoch_ = false;
};

}  // namespace ferry
