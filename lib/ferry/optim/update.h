// One step of an Optimizer, in two forms that give the same result.
#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <string>
#include <vector>

#include <ferry/optim/optimizer.h>
#include <ferry/tensor/half_weights.h>

namespace ferry {

struct detail::HalfWeights {
  // From now on each step also writes the weights in this 16-bit type, for the fused layers.
  static void keep(Optimizer& optimizer, at::ScalarType dtype);
  // A captured step cannot notice that other code changed a weight: call this before replaying.
  static void refresh(Optimizer& optimizer);
};

// A weight and what is kept beside it, all with the weight's strides.
struct WeightState {
  std::string name;
  at::Tensor weight;
  bool is_parameter = true;
  double weight_decay = 0;
  double lr_factor = 1;
  // Each undefined or null where it is not kept. `first` is SGD's momentum or Adam's first moment.
  at::Tensor first;
  at::Tensor second;
  at::Tensor average;
  std::unique_ptr<KeptHalfWeight> half;
};

struct UpdateState {
  OptimizerOptions options;
  std::vector<WeightState> weights;
  at::Tensor lr;
  // Those not skipped.
  at::Tensor steps;
};

struct UpdateInputs {
  // One for each weight, with its strides, or undefined.
  std::vector<at::Tensor> gradients;
  // As in Optimizer::step; either may be undefined.
  at::Tensor loss_scale;
  at::Tensor overflow;
};

// On ATen's operators, for any device and type.
void update_with_aten(UpdateState& state, const UpdateInputs& inputs);

// Divides `gradients` by `loss_scale` in place, and sets `overflow` to 1 if one is not finite.
void unscale_gradients(const std::vector<at::Tensor>& gradients, const at::Tensor& loss_scale,
                       at::Tensor overflow);

// In one pass of Ferry's own kernel.
class FusedUpdate {
 public:
  // Null unless the kernel is built and all weights are fp32 on a GPU.
  static std::unique_ptr<FusedUpdate> make(const UpdateState& state);

  virtual ~FusedUpdate() = default;
  virtual void run(UpdateState& state, const UpdateInputs& inputs) = 0;
};

}  // namespace ferry
