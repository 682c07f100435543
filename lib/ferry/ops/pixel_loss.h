#pragma once

#include <ATen/core/Tensor.h>

namespace ferry {

struct PixelLossTerms {
  // They may be undefined. Otherwise they are on the device of the scores, in fp32 or wider.
  at::Tensor class_weights;
  double label_smoothing = 0;
  double focal_gamma = 0;
  bool with_overlap = false;
};

// Returns a vector of sums over the pixels whose label is a class: the cross entropy, and the
// weight of their labels. With the overlap, there follow Dice's intersection for each class and
// then its cardinality. `scores` are pixels x classes.
at::Tensor pixel_loss_sums(const at::Tensor& scores, const at::Tensor& labels,
                           const PixelLossTerms& terms);
// The same, always by libtorch's operators.
at::Tensor plain_pixel_loss_sums(const at::Tensor& scores, const at::Tensor& labels,
                                 const PixelLossTerms& terms);

// Returns pixels x classes. The row of a label that is not a class is all false.
at::Tensor one_hot_rows(const at::Tensor& labels, int64_t classes);

}  // namespace ferry
