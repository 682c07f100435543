// Pixels are picked by comparison with each class rather than by index: ATen's indexed forms
// (nll_loss2d, bincount, scatter) wait for the host or differ from run to run on a GPU.
#include <ferry/ops/pixel_loss.h>

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>

#include <ferry/ops/detail/fast_path.h>
#include <ferry/tensor/at_least_fp32.h>

namespace ferry {

at::Tensor one_hot_rows(const at::Tensor& labels, int64_t classes) {
  return labels.reshape({-1, 1}).eq(at::arange(classes, labels.options()));
}

at::Tensor pixel_loss_sums(const at::Tensor& scores, const at::Tensor& labels,
                           const PixelLossTerms& terms) {
  if (may_fuse(scores)) {
    if (auto sums = fast_path::pixel_loss_sums(scores, labels, terms)) return *sums;
  }
  return plain_pixel_loss_sums(scores, labels, terms);
}

at::Tensor plain_pixel_loss_sums(const at::Tensor& scores, const at::Tensor& labels,
                                 const PixelLossTerms& terms) {
  const at::Tensor log_probs = at_least_fp32(scores).log_softmax(1);
  const at::Tensor truth = one_hot_rows(labels, scores.size(1)).to(log_probs.scalar_type());
  const at::Tensor& weights = terms.class_weights;
  const at::Tensor weighted = weights.defined() ? truth.mul(weights) : truth;
  at::Tensor factors = weighted;
  if (terms.label_smoothing > 0) {
    const at::Tensor labelled = truth.sum(1, true);
    const double each = terms.label_smoothing / static_cast<double>(truth.size(1));
    factors = weighted.mul(1 - terms.label_smoothing)
                  .add(weights.defined() ? labelled.mul(weights) : labelled, each);
  }
  if (terms.focal_gamma > 0) {
    // The floor keeps the gradient finite at a probability of 1 under an exponent below 1.
    factors = factors.mul(log_probs.expm1().neg().clamp_min(1e-12).pow(terms.focal_gamma));
  }
  at::Tensor sums = at::stack({log_probs.mul(factors).sum().neg(), weighted.sum()});
  if (!terms.with_overlap) return sums;
  const at::Tensor probs = log_probs.exp().mul(truth.sum(1, true));
  return at::cat({sums, probs.mul(truth).sum(0), probs.sum(0).add(truth.sum(0))});
}

}  // namespace ferry
