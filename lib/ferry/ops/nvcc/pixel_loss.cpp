#include <ferry/kernels/pixel_loss.h>

#include <c10/core/DeviceGuard.h>

#include <ferry/ops/detail/backward.h>
#include <ferry/ops/detail/fast_path.h>
#include <ferry/ops/nvcc/operands.h>

namespace ferry::fast_path {

std::optional<at::Tensor> pixel_loss_sums(const at::Tensor& scores, const at::Tensor& labels,
                                          const PixelLossTerms& terms) {
  const at::ScalarType type = scores.scalar_type();
  const int64_t classes = scores.size(1);
  const at::Tensor& weights = terms.class_weights;
  const bool covered = (is_half(type) || type == at::kFloat) && scores.numel() > 0 &&
                       scores.size(0) < most_elements / 2 &&
                       classes <= kernels::most_pixel_classes &&
                       labels.scalar_type() == at::kLong && labels.device() == scores.device() &&
                       labels.numel() == scores.size(0) &&
                       (!weights.defined() || is_channel_vector(weights, scores));
  if (!covered) return {};

  const auto job_of = [type, smoothing = static_cast<float>(terms.label_smoothing),
                       gamma = static_cast<float>(terms.focal_gamma)](const Tensors& operands) {
    return kernels::PixelLossJob{.dtype = dtype_of(type),
                                 .pixels = static_cast<int>(operands[0].size(0)),
                                 .classes = static_cast<int>(operands[0].size(1)),
                                 .scores = pointer(operands[0]),
                                 .labels = pointer<int64_t>(operands[1]),
                                 .class_weights = pointer<float>(operands[2]),
                                 .label_smoothing = smoothing,
                                 .focal_gamma = gamma};
  };
  const c10::DeviceGuard device(scores.device());
  const Tensors operands{scores.contiguous(), labels.contiguous(), weights};
  const kernels::PixelLossJob job = job_of(operands);
  const at::Tensor shares = new_floats({kernels::pixel_loss_shares(job), 2 + 2 * classes}, scores);
  kernels::sum_pixel_loss(job, pointer<float>(shares), current_stream());
  at::Tensor sums = shares.sum(0);
  if (needs_gradient({scores})) {
    const auto backward = [job_of](const BackwardCall& call) {
      const at::Tensor result = at::empty(call.saved[0].sizes(), call.saved[0].options());
      const at::Tensor incoming = call.gradients[0].contiguous();
      kernels::pixel_loss_gradient(job_of(call.saved), pointer<float>(incoming), pointer(result),
                                   current_stream());
      return Tensors{result};
    };
    PixelLossTerms all = terms;
    all.with_overlap = true;
    record_backward(
        "FusedPixelLoss", {operands[0]}, {sums}, operands, backward,
        [all](const Tensors& saved) { return plain_pixel_loss_sums(saved[0], saved[1], all); });
  }
  return terms.with_overlap ? sums : sums.narrow(0, 0, 2);
}

}  // namespace ferry::fast_path
