#include <ferry/ops/class_loss.h>

#include <ATen/core/Reduction.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/stack.h>

#include <ferry/ops/detail/fast_path.h>
#include <ferry/tensor/at_least_fp32.h>

namespace ferry {
namespace {

at::Tensor cross_entropy(const at::Tensor& scores, const at::Tensor& labels,
                         const ClassTargets& targets, at::Reduction::Reduction reduction) {
  return at::cross_entropy_loss(scores, labels, targets.class_weights, reduction, kIgnoredClass,
                                targets.label_smoothing);
}

// Returns what each sample adds to the divisor of PyTorch's mean.
at::Tensor sample_weights(const at::Tensor& scores, const at::Tensor& labels,
                          const at::Tensor& class_weights) {
  if (labels.is_floating_point()) return scores.new_ones(scores.select(1, 0).sizes());
  at::Tensor counted = labels.ne(kIgnoredClass).to(scores.scalar_type());
  if (!class_weights.defined()) return counted;
  return counted.mul(class_weights.take(labels.clamp_min(0).to(at::kLong)));
}

}  // namespace

at::Tensor class_loss_sums(const at::Tensor& given, const ClassTargets& targets) {
  const at::Tensor scores = at_least_fp32(given);
  const at::Tensor weights = sample_weights(scores, targets.labels, targets.class_weights);
  if (!targets.mixed_labels.defined()) {
    return at::stack(
        {cross_entropy(scores, targets.labels, targets, at::Reduction::Sum), weights.sum()});
  }
  const at::Tensor shares = targets.mixed_shares.to(scores.scalar_type());
  const at::Tensor losses =
      cross_entropy(scores, targets.labels, targets, at::Reduction::None)
          .lerp(cross_entropy(scores, targets.mixed_labels, targets, at::Reduction::None), shares);
  const at::Tensor mixed = sample_weights(scores, targets.mixed_labels, targets.class_weights);
  return at::stack({losses.sum(), weights.lerp(mixed, shares).sum()});
}

at::Tensor plain_class_loss(const at::Tensor& scores, const ClassTargets& targets) {
  if (!targets.mixed_labels.defined() && !targets.class_weights.defined())
    return cross_entropy(at_least_fp32(scores), targets.labels, targets, at::Reduction::Mean);
  // With smoothing, libtorch's weighted mean waits for the GPU, which a graph cannot capture.
  const at::Tensor sums = class_loss_sums(scores, targets);
  return sums[0].div(sums[1]);
}

at::Tensor class_loss(const at::Tensor& scores, const ClassTargets& targets) {
  if (may_fuse(scores)) {
    if (auto mean = fast_path::class_loss(scores, targets)) return *mean;
  }
  return plain_class_loss(scores, targets);
}

}  // namespace ferry
