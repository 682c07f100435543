#pragma once

#include <ATen/core/Tensor.h>

namespace ferry {

// As in PyTorch, a sample with this label does not count.
constexpr int64_t kIgnoredClass = -100;

// Only the labels must be defined. The tensors are on the device of the scores.
struct ClassTargets {
  at::Tensor labels;
  // Under MixUp or CutMix, each sample has a second label, which takes this share.
  at::Tensor mixed_labels;
  at::Tensor mixed_shares;
  // They are in fp32 or wider.
  at::Tensor class_weights;
  double label_smoothing = 0;
};

// Returns the sum of the samples' cross entropies, and then that of their labels' weights.
at::Tensor class_loss_sums(const at::Tensor& scores, const ClassTargets& targets);

// Returns the first of those over the second, which is PyTorch's mean.
at::Tensor class_loss(const at::Tensor& scores, const ClassTargets& targets);
// The same, always by libtorch's operators.
at::Tensor plain_class_loss(const at::Tensor& scores, const ClassTargets& targets);

}  // namespace ferry
