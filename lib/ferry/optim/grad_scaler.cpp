#include <ferry/optim/grad_scaler.h>

#include <ATen/ops/_amp_update_scale.h>
#include <ATen/ops/full.h>
#include <ATen/ops/zeros_like.h>
#include <c10/core/GradMode.h>

#include <ferry/base/error.h>
#include <ferry/optim/update.h>

namespace ferry {

GradScaler::GradScaler(at::Device device, const GradScalerOptions& options)
    : options_(options),
      scale_(at::full({}, options.init_scale, at::TensorOptions(device).dtype(at::kFloat))),
      clean_steps_(at::full({}, 0, at::TensorOptions(device).dtype(at::kInt))) {
  if (options.growth_factor <= 1 || options.backoff_factor >= 1 || options.backoff_factor <= 0) {
    throw InputError("a GradScaler must grow by more than 1, and back off by between 0 and 1");
  }
}

at::Tensor GradScaler::scale(const at::Tensor& loss) const {
  return options_.enabled ? loss.mul(scale_) : loss;
}

GradScaler::Round& GradScaler::round_before_step(const void* optimizer) {
  Round& round = rounds_[optimizer];
  if (round.stepped) {
    throw Error("this optimizer has already stepped", "call GradScaler::update after each step");
  }
  if (!round.overflow.defined()) round.overflow = at::zeros_like(scale_);
  return round;
}

void GradScaler::unscale(const void* optimizer, const std::vector<at::Tensor>& parameters) {
  if (!options_.enabled) return;
  const c10::NoGradGuard no_grad;
  Round& round = round_before_step(optimizer);
  if (std::exchange(round.unscaled, true)) {
    throw Error("these gradients are already unscaled", "call unscale at most once a step");
  }
  std::vector<at::Tensor> gradients;
  for (const at::Tensor& parameter : parameters) {
    if (!parameter.defined()) continue;
    const at::Tensor& gradient = parameter.grad();
    if (!gradient.defined()) continue;
    if (gradient.scalar_type() == at::kHalf) {
      throw Error("fp16 gradients cannot be unscaled", "keep the weights in fp32, under Autocast");
    }
    gradients.push_back(gradient.is_sparse() ? gradient._values() : gradient);
  }
  unscale_gradients(gradients, scale_, round.overflow);
}

void GradScaler::step(Optimizer& optimizer) {
  if (!options_.enabled) return optimizer.step();
  Round& round = round_before_step(&optimizer);
  round.stepped = true;
  optimizer.step(round.unscaled ? at::Tensor() : scale_, round.overflow);
}

bool GradScaler::may_step(const void* optimizer, const std::vector<at::Tensor>& parameters) {
  if (!options_.enabled) return true;
  Round& round = round_before_step(optimizer);
  if (!round.unscaled) unscale(optimizer, parameters);
  round.stepped = true;
  return round.overflow.item<float>() == 0;
}

void GradScaler::update() {
  if (!options_.enabled) return;
  at::Tensor overflows;
  for (const auto& [optimizer, round] : std::exchange(rounds_, {})) {
    overflows = overflows.defined() ? overflows.add(round.overflow) : round.overflow;
  }
  if (!overflows.defined()) {
    throw Error("no gradients were checked since the last update", "call GradScaler::step first");
  }
  at::_amp_update_scale_(scale_, clean_steps_, overflows, options_.growth_factor,
                         options_.backoff_factor, options_.growth_interval);
}

double GradScaler::get_scale() const { return options_.enabled ? scale_.item<double>() : 1; }

NamedTensors GradScaler::state() const {
  return {{"scale", scale_}, {"clean_steps", clean_steps_}};
}

}  // namespace ferry
