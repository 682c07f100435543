#include <ferry/kernels/class_loss.h>

#include <ATen/ops/empty_like.h>
#include <c10/core/DeviceGuard.h>

#include <ferry/ops/detail/backward.h>
#include <ferry/ops/detail/fast_path.h>
#include <ferry/ops/nvcc/operands.h>

namespace ferry::fast_path {

std::optional<at::Tensor> class_loss(const at::Tensor& scores, const ClassTargets& targets) {
  const at::ScalarType type = scores.scalar_type();
  const auto is_per_sample = [&](const at::Tensor& values, at::ScalarType wanted) {
    return values.scalar_type() == wanted && values.device() == scores.device() &&
           values.sizes() == scores.sizes().slice(0, 1) && values.is_contiguous();
  };
  const at::Tensor& weights = targets.class_weights;
  const bool covered =
      (is_half(type) || type == at::kFloat) && scores.dim() == 2 && scores.numel() > 0 &&
      scores.numel() < most_elements && is_per_sample(targets.labels, at::kLong) &&
      (!targets.mixed_labels.defined() || (is_per_sample(targets.mixed_labels, at::kLong) &&
                                           is_per_sample(targets.mixed_shares, at::kFloat))) &&
      (!weights.defined() || is_channel_vector(weights, scores));
  if (!covered) return {};

  const auto job_of = [smoothing = static_cast<float>(targets.label_smoothing)](const Tensors& of) {
    return kernels::ClassLossJob{.dtype = dtype_of(of[0].scalar_type()),
                                 .samples = static_cast<int>(of[0].size(0)),
                                 .classes = static_cast<int>(of[0].size(1)),
                                 .scores = pointer(of[0]),
                                 .labels = pointer<int64_t>(of[1]),
                                 .mixed_labels = pointer<int64_t>(of[2]),
                                 .mixed_shares = pointer<float>(of[3]),
                                 .class_weights = pointer<float>(of[4]),
                                 .ignored_label = kIgnoredClass,
                                 .label_smoothing = smoothing,
                                 .of_samples = pointer<kernels::SampleLoss>(of[5]),
                                 .total_weight = pointer<float>(of[6])};
  };
  const c10::DeviceGuard device(scores.device());
  const Tensors operands{scores.contiguous(),
                         targets.labels,
                         targets.mixed_labels,
                         targets.mixed_shares,
                         weights,
                         new_bytes(scores.size(0) * sizeof(kernels::SampleLoss), scores),
                         new_floats({}, scores)};
  at::Tensor mean = new_floats({}, scores);
  kernels::mean_class_loss(job_of(operands), pointer<float>(mean), current_stream());
  if (!needs_gradient({scores})) return mean;
  const auto backward = [job_of](const BackwardCall& call) {
    const at::Tensor result = at::empty_like(call.saved[0]);
    kernels::class_loss_gradient(job_of(call.saved), pointer<float>(call.gradients[0]),
                                 pointer(result), current_stream());
    return Tensors{result};
  };
  record_backward("FusedClassLoss", {operands[0]}, {mean}, operands, backward,
                  [targets](const Tensors& saved) { return plain_class_loss(saved[0], targets); });
  return mean;
}

}  // namespace ferry::fast_path
