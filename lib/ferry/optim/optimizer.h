#pragma once

#include <ATen/core/Tensor.h>

#include <memory>

#include <ferry/run/options.h>
#include <ferry/tensor/model.h>

namespace ferry {

struct UpdateState;
class FusedUpdate;
namespace detail {
struct HalfWeights;
}

/// SGD or AdamW with PyTorch's arithmetic, plus clipping and a moving average. The rate and the
/// step count live on the device, so a step never waits for the host and can be captured.
/// Make it after moving the model to its device. Other code may change or replace the weights'
/// values.
class Optimizer {
 public:
  Optimizer(const Model& model, const OptimizerOptions& options)
      : Optimizer(model.parameters(), options, model.buffers()) {}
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

  /// Those that learn.
  std::vector<at::Tensor> parameters() const;

 private:
  friend class GradScaler;
  friend struct detail::HalfWeights;

  // Divides the gradients by `loss_scale`, if that is defined. One that is not finite sets
  // `overflow` to 1, and the step is skipped where it is 1.
  void step(const at::Tensor& loss_scale, const at::Tensor& overflow);

  std::unique_ptr<UpdateState> state_;
  std::unique_ptr<FusedUpdate> fused_;
};

}  // namespace ferry
