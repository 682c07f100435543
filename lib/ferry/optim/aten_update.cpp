#include <ATen/ops/_amp_foreach_non_finite_check_and_unscale.h>
#include <ATen/ops/_foreach_mul.h>
#include <ATen/ops/_foreach_norm.h>
#include <ATen/ops/_fused_adamw.h>
#include <ATen/ops/_fused_sgd.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/stack.h>

#include <map>

#include <ferry/optim/update.h>

namespace ferry {
namespace {

// ATen's fused optimizers take one rate and one weight decay a call.
struct Group {
  std::vector<at::Tensor> weights;
  std::vector<at::Tensor> gradients;
  std::vector<at::Tensor> firsts;
  std::vector<at::Tensor> seconds;
};

// As torch.nn.utils.clip_grad_norm_, without reading the norm on the host.
void clip(const std::vector<at::Tensor>& gradients, double limit) {
  const at::Tensor norm = at::stack(at::_foreach_norm(gradients)).norm();
  at::_foreach_mul_(gradients, norm.add(1e-6).reciprocal().mul(limit).clamp_max(1));
}

void update_averages(const UpdateState& state, const at::Tensor& taken) {
  const at::Tensor steps = state.steps.to(state.lr.scalar_type());
  const at::Tensor decay = steps.add(1).div(steps.add(10)).clamp_max(state.options.ema);
  const at::Tensor share = decay.neg().add(1).mul(taken);
  for (const WeightState& entry : state.weights) {
    entry.average.lerp_(entry.weight, share.to(entry.weight.scalar_type()));
  }
}

}  // namespace

void unscale_gradients(const std::vector<at::Tensor>& gradients, const at::Tensor& loss_scale,
                       at::Tensor overflow) {
  if (gradients.empty()) return;
  const at::Tensor inverse = loss_scale.defined()
                                 ? loss_scale.to(at::kDouble).reciprocal().to(at::kFloat)
                                 : at::ones_like(overflow);
  at::_amp_foreach_non_finite_check_and_unscale_(gradients, overflow, inverse);
}

void update_with_aten(UpdateState& state, const UpdateInputs& inputs) {
  const OptimizerOptions& options = state.options;
  std::vector<at::Tensor> gradients;
  std::map<std::pair<double, double>, Group> groups;
  for (size_t at = 0; at < state.weights.size(); ++at) {
    if (!inputs.gradients[at].defined()) continue;
    const WeightState& entry = state.weights[at];
    Group& group = groups[{entry.lr_factor, entry.weight_decay}];
    group.weights.push_back(entry.weight);
    group.gradients.push_back(gradients.emplace_back(inputs.gradients[at]));
    if (entry.first.defined()) group.firsts.push_back(entry.first);
    if (entry.second.defined()) group.seconds.push_back(entry.second);
  }

  std::optional<at::Tensor> overflow;
  if (inputs.overflow.defined()) {
    overflow = inputs.overflow;
    unscale_gradients(gradients, inputs.loss_scale, inputs.overflow);
  }
  if (options.clip_norm > 0 && !gradients.empty()) clip(gradients, options.clip_norm);
  const at::Tensor taken = overflow ? overflow->neg().add(1) : at::ones_like(state.steps);
  state.steps.add_(taken);

  for (const auto& [key, group] : groups) {
    const auto [lr_factor, weight_decay] = key;
    const at::Tensor lr = lr_factor == 1 ? state.lr : state.lr.mul(lr_factor);
    if (options.kind == OptimizerKind::sgd) {
      // Momentum starts at zero: `is_first_step` would leave it unset after a first overflow.
      at::_fused_sgd_(group.weights, group.gradients, group.firsts, weight_decay, options.momentum,
                      lr, /*dampening=*/0, options.nesterov, /*maximize=*/false,
                      /*is_first_step=*/false, std::nullopt, overflow);
    } else {
      const std::vector<at::Tensor> steps(group.weights.size(), state.steps);
      at::_fused_adamw_(group.weights, group.gradients, group.firsts, group.seconds, {}, steps, lr,
                        options.beta1, options.beta2, weight_decay, options.eps,
                        /*amsgrad=*/false, /*maximize=*/false, std::nullopt, overflow);
    }
  }
  if (options.ema > 0) update_averages(state, taken);
}

}  // namespace ferry
