#include <ferry/optim/optimizer.h>

#include <ATen/ops/empty_like.h>
#include <ATen/ops/full.h>
#include <ATen/ops/zeros_like.h>
#include <c10/core/GradMode.h>

#include <unordered_set>

#include <ferry/base/error.h>
#include <ferry/config/keys.h>
#include <ferry/config/write.h>
#include <ferry/optim/layer_options.h>
#include <ferry/optim/update.h>
#include <ferry/tensor/layer_names.h>

namespace ferry {
namespace {

WeightState state_of_parameter(const std::string& name, const at::Tensor& weight,
                               const OptimizerOptions& options) {
  const bool adamw = options.kind == OptimizerKind::adamw;
  const bool decays =
      (weight.dim() > 1 || options.decay_norms_and_biases) && !is_under_any(name, options.no_decay);
  WeightState entry{.name = name, .weight = weight};
  entry.weight_decay = decays ? *options.weight_decay : 0;
  entry.lr_factor = lr_factor_of(options, name);
  if (adamw || options.momentum > 0) entry.first = at::zeros_like(weight);
  if (adamw) entry.second = at::zeros_like(weight);
  return entry;
}

// The updates walk memory in order, so a gradient must lie as its weight does.
at::Tensor gradient_of(const WeightState& entry) {
  const at::Tensor& weight = entry.weight;
  if (!entry.is_parameter || !weight.grad().defined()) return {};
  at::Tensor gradient = weight.grad().is_sparse() ? weight.grad().to_dense() : weight.grad();
  for (int64_t dim = 0; dim < weight.dim(); ++dim) {
    if (weight.size(dim) > 1 && gradient.stride(dim) != weight.stride(dim)) {
      return at::empty_like(weight).copy_(gradient);
    }
  }
  return gradient.strides() == weight.strides()
             ? gradient
             : gradient.as_strided(weight.sizes(), weight.strides());
}

// Other code may have given the weight new memory, laid out another way. True if it had.
bool follow_layout(WeightState& entry, at::Device device) {
  const at::Tensor& weight = entry.weight;
  if (weight.device() != device || !weight.is_non_overlapping_and_dense()) {
    throw InputError(c10::str(entry.name, " is not a dense tensor on ", device),
                     "move the whole model to one device before making its optimizer");
  }
  bool changed = false;
  for (const at::Tensor* kept : {&entry.first, &entry.second, &entry.average}) {
    if (!kept->defined()) continue;
    if (kept->sizes() != weight.sizes()) {
      throw Error("the shape of " + entry.name + " has changed", "make a new optimizer");
    }
    if (kept->strides() == weight.strides() && kept->dtype() == weight.dtype()) continue;
    kept->set_data(at::empty_like(weight).copy_(*kept));
    changed = true;
  }
  if (changed) entry.half.reset();
  return changed;
}

}  // namespace

Optimizer::Optimizer(const NamedTensors& parameters, const OptimizerOptions& options,
                     const NamedTensors& buffers)
    : state_(std::make_unique<UpdateState>()) {
  const c10::NoGradGuard no_grad;
  state_->options = with_defaults(options);
  check_options([this](Keys& keys) {
    keys.section("optimizer", [this](Keys& section) { declare(section, state_->options); });
  });
  check_layer_names(options, parameters);
  std::vector<WeightState>& weights = state_->weights;
  // Tied weights come under several names.
  std::unordered_set<const c10::TensorImpl*> seen;
  for (const auto& [name, weight] : parameters) {
    if (weight.defined() && weight.requires_grad() &&
        seen.insert(weight.unsafeGetTensorImpl()).second) {
      weights.push_back(state_of_parameter(name, weight, state_->options));
    }
  }
  if (weights.empty()) {
    throw InputError("the model has no parameters to train",
                     "register its layers with register_module, and leave some unfrozen");
  }
  if (options.ema > 0) {
    for (const auto& [name, buffer] : buffers) {
      // A mask of infinities is constant, and averaging it would give NaN.
      if (buffer.defined() && buffer.is_floating_point() && buffer.isfinite().all().item<bool>() &&
          seen.insert(buffer.unsafeGetTensorImpl()).second) {
        weights.push_back({.name = name, .weight = buffer, .is_parameter = false});
      }
    }
    for (WeightState& entry : weights) entry.average = entry.weight.clone();
  }

  const at::Device device = weights.front().weight.device();
  for (WeightState& entry : weights) follow_layout(entry, device);
  // These are the types that ATen's fused optimizers read.
  const auto scalar = at::TensorOptions(device).dtype(at::kFloat);
  state_->lr =
      at::full({}, *state_->options.lr, device.is_cpu() ? scalar.dtype(at::kDouble) : scalar);
  state_->steps = at::full({}, 0, scalar);
  fused_ = FusedUpdate::make(*state_);
}

Optimizer::~Optimizer() = default;

void Optimizer::zero_grad() {
  for (const WeightState& entry : state_->weights) {
    if (entry.is_parameter) entry.weight.mutable_grad().reset();
  }
}

void Optimizer::set_lr(double lr) { state_->lr.fill_(lr); }

void Optimizer::step() { step({}, {}); }

void Optimizer::step(const at::Tensor& loss_scale, const at::Tensor& overflow) {
  const c10::NoGradGuard no_grad;
  bool changed = false;
  for (WeightState& entry : state_->weights) changed |= follow_layout(entry, state_->lr.device());
  if (changed) fused_ = FusedUpdate::make(*state_);
  UpdateInputs inputs{.loss_scale = loss_scale, .overflow = overflow};
  for (const WeightState& entry : state_->weights) inputs.gradients.push_back(gradient_of(entry));
  if (fused_) {
    fused_->run(*state_, inputs);
  } else {
    update_with_aten(*state_, inputs);
  }
}

std::vector<at::Tensor> Optimizer::parameters() const {
  std::vector<at::Tensor> tensors;
  for (const WeightState& entry : state_->weights) {
    if (entry.is_parameter) tensors.push_back(entry.weight);
  }
  return tensors;
}

NamedTensors Optimizer::state() const {
  NamedTensors tensors{{"steps", state_->steps}};
  for (const WeightState& entry : state_->weights) {
    if (entry.first.defined()) tensors.emplace_back("first/" + entry.name, entry.first);
    if (entry.second.defined()) tensors.emplace_back("second/" + entry.name, entry.second);
    if (entry.average.defined()) tensors.emplace_back("average/" + entry.name, entry.average);
  }
  return tensors;
}

void Optimizer::swap_averages() {
  const c10::NoGradGuard no_grad;
  for (const WeightState& entry : state_->weights) {
    if (!entry.average.defined()) continue;
    const at::Tensor weight = entry.weight.clone();
    entry.weight.copy_(entry.average);
    entry.average.copy_(weight);
  }
  detail::HalfWeights::refresh(*this);
}

void detail::HalfWeights::keep(Optimizer& optimizer, at::ScalarType dtype) {
  if (!optimizer.fused_ || (dtype != at::kHalf && dtype != at::kBFloat16)) return;
  for (WeightState& entry : optimizer.state_->weights) {
    if (entry.is_parameter && entry.weight.dim() > 1) {
      entry.half = std::make_unique<KeptHalfWeight>(entry.weight, dtype);
    }
  }
}

void detail::HalfWeights::refresh(Optimizer& optimizer) {
  for (const WeightState& entry : optimizer.state_->weights) {
    if (entry.half) entry.half->current();
  }
}

}  // namespace ferry
