#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <c10/cuda/CUDAGuard.h>

#include <algorithm>

#include <ferry/kernels/update.h>
#include <ferry/optim/update.h>

namespace ferry {
namespace {

float* floats(const at::Tensor& tensor) {
  return tensor.defined() ? tensor.data_ptr<float>() : nullptr;
}

template <class T>
at::Tensor upload(std::vector<T> items, at::Device device) {
  const auto bytes = static_cast<int64_t>(items.size() * sizeof(T));
  return at::from_blob(items.data(), {bytes}, at::kByte).to(device);
}

class KernelUpdate final : public FusedUpdate {
 public:
  void run(UpdateState& state, const UpdateInputs& inputs) override {
    const c10::cuda::CUDAGuard guard(state.lr.device());
    std::vector<void*> addresses;
    std::vector<const float*> gradients;
    for (size_t at = 0; at < state.weights.size(); ++at) {
      const WeightState& entry = state.weights[at];
      addresses.push_back(entry.weight.data_ptr());
      addresses.push_back(entry.half ? entry.half->current().data_ptr() : nullptr);
      gradients.push_back(floats(inputs.gradients[at]));
    }
    if (addresses != addresses_) {
      make_plan(state);
      addresses_ = std::move(addresses);
    }
    kernels::update_weights(plan_, gradients.data(), floats(inputs.loss_scale),
                            floats(inputs.overflow), c10::cuda::getCurrentCUDAStream());
    for (const WeightState& entry : state.weights) {
      if (entry.is_parameter) entry.weight.unsafeGetTensorImpl()->bump_version();
      if (entry.half) entry.half->mark_current();
    }
  }

 private:
  void make_plan(const UpdateState& state) {
    std::vector<kernels::UpdateTensor> tensors;
    std::vector<kernels::UpdatePiece> pieces;
    first_piece_.assign(1, 0);
    bool bf16 = false;
    for (const WeightState& entry : state.weights) {
      for (int32_t index = 0; index * kernels::kUpdatePiece < entry.weight.numel(); ++index) {
        pieces.push_back({.tensor = static_cast<int32_t>(tensors.size()), .index = index});
      }
      first_piece_.push_back(static_cast<int32_t>(pieces.size()));
      tensors.push_back({.weight = floats(entry.weight),
                         .first = floats(entry.first),
                         .second = floats(entry.second),
                         .average = floats(entry.average),
                         .half = entry.half ? entry.half->current().data_ptr() : nullptr,
                         .count = entry.weight.numel(),
                         .weight_decay = static_cast<float>(entry.weight_decay),
                         .lr_factor = static_cast<float>(entry.lr_factor)});
      bf16 = bf16 || (entry.half && entry.half->current().scalar_type() == at::kBFloat16);
    }
    tensors_ = upload(tensors, state.lr.device());
    pieces_ = upload(pieces, state.lr.device());
    piece_squares_ = at::empty({std::ssize(pieces)}, state.lr.options());
    factors_ = at::empty({sizeof(kernels::UpdateFactors) / sizeof(float)}, state.lr.options());

    const OptimizerOptions& options = state.options;
    plan_ = {.tensors = static_cast<kernels::UpdateTensor*>(tensors_.data_ptr()),
             .pieces = static_cast<kernels::UpdatePiece*>(pieces_.data_ptr()),
             .piece_squares = floats(piece_squares_),
             .factors = static_cast<kernels::UpdateFactors*>(factors_.data_ptr()),
             .lr = floats(state.lr),
             .steps = floats(state.steps),
             .first_piece = first_piece_.data(),
             .tensor_count = static_cast<int>(tensors.size()),
             .adamw = options.kind == OptimizerKind::adamw,
             .nesterov = options.nesterov,
             .momentum = static_cast<float>(options.momentum),
             .beta1 = options.beta1,
             .beta2 = options.beta2,
             .eps = static_cast<float>(options.eps),
             .clip_norm = static_cast<float>(options.clip_norm),
             .ema = options.ema,
             .half_type = bf16 ? kernels::Dtype::bf16 : kernels::Dtype::f16};
  }

  // What the plan was made for.
  std::vector<void*> addresses_;
  std::vector<int32_t> first_piece_;
  at::Tensor tensors_;
  at::Tensor pieces_;
  at::Tensor piece_squares_;
  at::Tensor factors_;
  kernels::UpdatePlan plan_{};
};

}  // namespace

std::unique_ptr<FusedUpdate> FusedUpdate::make(const UpdateState& state) {
  const bool covered = std::all_of(state.weights.begin(), state.weights.end(), [](auto& entry) {
    return entry.weight.is_cuda() && entry.weight.scalar_type() == at::kFloat;
  });
  return covered ? std::make_unique<KernelUpdate>() : nullptr;
}

}  // namespace ferry
