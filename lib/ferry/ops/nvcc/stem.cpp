// A ResNet's stem in training, as one operator. Its activations are the largest in the model, and
// this saves three of the six passes over them.
#include <ATen/ops/empty_like.h>
#include <c10/core/DeviceGuard.h>

#include <ferry/ops/detail/fast_path.h>
#include <ferry/ops/nvcc/conv_layout.h>
#include <ferry/ops/nvcc/normalize.h>
#include <ferry/ops/nvcc/operands.h>
#include <ferry/tensor/half_weights.h>

namespace ferry::fast_path {
namespace {

enum StemSaved { saved_images = saved_count, saved_filters };

Tensors stem_backward(const BackwardCall& call) {
  const NormGradients gradients(call, kernels::Nonlinearity::relu, false);
  if (!call.wanted[0]) return {at::Tensor(), gradients.weight, gradients.bias};
  const at::Tensor& images = call.saved[saved_images];
  const kernels::Extent extent = extent_of(images);
  const kernels::PoolBackward pool{gradients.job, pointer<uint8_t>(call.saved[saved_taps])};
  const at::Tensor scratch = new_floats(kernels::stem_gradient_scratch(extent), images);
  const at::Tensor result = at::empty_like(call.saved[saved_filters]);
  kernels::stem_weight_gradient(extent, pointer(images), pointer(call.saved[saved_input]), &pool,
                                static_cast<int>(result.size(1)), pointer<float>(scratch),
                                pointer<float>(result), current_stream());
  return {result, gradients.weight, gradients.bias};
}

}  // namespace

std::optional<Features> train_stem(const at::Tensor& given, const Convolution& conv,
                                   const Normalization& norm, const Epilogue& then) {
  if (!norm.training || !then.max_pool || then.activation != Activation::relu ||
      then.residual.defined() || !covers(norm, kernels::stem_filters, given.device())) {
    return {};
  }
  const c10::DeviceGuard device(given.device());
  const std::optional<Layout> layout = layout_of(given, conv);
  if (!layout || !layout->is_stem() || layout->problem.output().rows() == 1) return {};

  const kernels::Extent extent = layout->problem.input;
  const at::Tensor images = regrouped(dense(given.to(layout->type)), layout->images);
  const at::Tensor weight =
      regrouped(dense(half_weight(conv.weight, layout->type)), layout->filters);
  const at::Tensor convolved = new_batch(layout->problem.output(), images);
  const at::Tensor table = new_floats({kernels::forward_rows, kernels::stem_filters}, images);
  const at::Tensor scratch = new_floats(kernels::stem_statistics_scratch(extent), images);
  const kernels::StemStatistics statistics{state_of(norm), pointer<float>(table),
                                           pointer<float>(scratch)};
  kernels::stem_forward(extent, pointer(images), pointer(weight), pointer(convolved), &statistics,
                        current_stream());

  const Tensors parameters{conv.weight, norm.weight, norm.bias};
  const bool differentiate = needs_gradient(parameters);
  auto [features, saved] = apply_normalization(convolved, table, norm, then, differentiate);
  saved.insert(saved.end(), {images, conv.weight});
  if (differentiate)
    record_backward("FusedStem", parameters, {features.main, features.skip}, saved, stem_backward);
  return features;
}

}  // namespace ferry::fast_path
