#pragma once

#include <ATen/core/Tensor.h>

#include <memory>

#include <ferry/run/options.h>
#include <ferry/tensor/model.h>

namespace ferry {

struct UpdateState;
class FusedUpdate;

/// SGD or AdamW with PyTorch's arithmetic, plus clipping and a moving average. The rate and the
/// step count live on the device, so a step never waits for the host and can be captured.
/// Make it after moving the model to its device.
class Optimizer {
 public:
  /// `buffers`, such as BatchNorm's statistics, only join the moving average.
  Optimizer(const NamedTensors& parameters, const OptimizerOptions& options,
            const NamedTensors& buffers = {});
  ~Optimizer();

  /// Leaves the gradients undefined.
  void zero_grad();
  void set_lr(double lr);
  /// What the gradients hold afterwards is unspecified.
  void step();

  /// Moments, averages and the step count, to be saved or overwritten in place.
  NamedTensors state() const;
  /// Exchanges the weights with their moving averages, if those are kept.
  void swap_averages();

  // For GradScaler. Divides the gradients by `loss_scale`, if that is defined. One that is not
  // finite sets `overflow` to 1, and the step is skipped where it is 1.
  void step(const at::Tensor& loss_scale, const at::Tensor& overflow);
  std::vector<at::Tensor> parameters() const;

  // From now on each step also writes the weights in this 16-bit type, for the fused layers.
  void keep_half_weights(at::ScalarType dtype);
  // A captured step cannot notice that other code changed a weight: call this before replaying.
  void refresh_half_weights();

 private:
  std::unique_ptr<UpdateState> state_;
  std::unique_ptr<FusedUpdate> fused_;
};

}  // namespace ferry
