#include <ferry/ops/fused.h>

#include <ATen/ops/batch_norm.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/hardsigmoid.h>
#include <ATen/ops/hardswish.h>
#include <ATen/ops/max_pool2d.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/upsample_nearest2d.h>

#include <atomic>
#include <cstdlib>
#include <string_view>

#include <ferry/base/error.h>
#include <ferry/ops/detail/fast_path.h>
#include <ferry/ops/pool.h>
#include <ferry/tensor/autocast.h>
#include <ferry/tensor/feature_map.h>

namespace ferry {
namespace {

std::atomic<bool>& fusion_switch() {
  static std::atomic<bool> on = [] {
    const char* value = std::getenv("FERRY_FUSED");
    return value == nullptr || std::string_view(value) != "0";
  }();
  return on;
}

at::Tensor plain_normalize(const at::Tensor& input, const Normalization& norm,
                           const Epilogue& then) {
  if (norm.training && norm.batches_tracked.defined()) norm.batches_tracked.add_(1);
  at::Tensor out = at::batch_norm(input, norm.weight, norm.bias, norm.running_mean,
                                  norm.running_var, norm.training, norm.momentum, norm.eps,
                                  /*cudnn_enabled=*/true);
  if (then.residual.defined()) out.add_(then.residual);
  if (then.activation == Activation::relu) out.relu_();
  if (then.activation == Activation::silu) out = at::silu(out);
  if (then.activation == Activation::hardswish) out = at::hardswish(out);
  return then.max_pool ? at::max_pool2d(out, 3, 2, 1) : out;
}

at::Tensor channel_means(const at::Tensor& input) {
  if (input.is_cuda() && input.is_contiguous()) return input.mean({2, 3});
  // Permuted, so that the gradient comes out channels-last.
  return input.permute({0, 2, 3, 1}).mean({1, 2});
}

}  // namespace

bool fusion_enabled() { return fusion_switch(); }

void set_fusion_enabled(bool on) { fusion_switch() = on; }

at::Tensor convolve(const at::Tensor& input, const Convolution& conv) {
  if (may_fuse(input)) {
    if (auto out = fast_path::convolve(input, conv)) return *out;
  }
  return at::conv2d(input, conv.weight, conv.bias, conv.stride, conv.padding, conv.dilation,
                    conv.groups);
}

Features normalize(const at::Tensor& input, const Normalization& norm, const Epilogue& then) {
  // Its variance would be 0 / 0, and show only later, as NaN.
  if (norm.training && input.numel() == input.size(1)) {
    throw InputError(
        "BatchNorm cannot train on one value a channel, which is all that a batch of "
        "one image leaves in this model's deepest layers",
        "raise data.batch_size, with at least two training images");
  }
  if (may_fuse(input)) {
    if (auto out = fast_path::normalize(input, norm, then)) return *out;
  }
  const at::Tensor out = plain_normalize(input, norm, then);
  return {out, out};
}

Features convolve_normalize(const at::Tensor& input, const Convolution& conv,
                            const Normalization& norm, const Epilogue& then) {
  if (may_fuse(input)) {
    if (auto out = fast_path::convolve_folded(input, conv, norm, then)) return {*out, *out};
    if (auto out = fast_path::train_stem(input, conv, norm, then)) return *out;
  }
  return normalize(convolve(input, conv), norm, then);
}

at::Tensor global_average_pool(const at::Tensor& input) {
  return channel_means(note_feature_map(input, 1, input.size(2), input.size(3)));
}

at::Tensor max_pool_2x2(const at::Tensor& input) {
  if (may_fuse(input)) {
    if (auto out = fast_path::max_pool_2x2(input)) return *out;
  }
  return at::max_pool2d(input, 2, 2, 0, 1, /*ceil_mode=*/true);
}

at::Tensor upsample_concat(const at::Tensor& coarse, const at::Tensor& skip) {
  if (may_fuse(coarse)) {
    if (auto out = fast_path::upsample_concat(coarse, skip)) return *out;
  }
  // Autocast would widen what is only copied.
  const Autocast off(coarse.device().type(), at::kFloat);
  const at::Tensor doubled =
      at::upsample_nearest2d(coarse, {2 * coarse.size(2), 2 * coarse.size(3)});
  return at::cat({doubled.narrow(2, 0, skip.size(2)).narrow(3, 0, skip.size(3)), skip}, 1);
}

at::Tensor gate_channels(const at::Tensor& input, const Convolution& reduce,
                         const Convolution& expand, GateActivations activations) {
  if (may_fuse(input)) {
    if (auto out = fast_path::squeeze_excite(input, reduce, expand, activations)) return *out;
  }
  const at::Tensor hidden = convolve(channel_means(input).unsqueeze(2).unsqueeze(3), reduce);
  const at::Tensor expanded = convolve(activations.relu ? hidden.relu() : at::silu(hidden), expand);
  return input.mul(activations.hard_sigmoid ? at::hardsigmoid(expanded) : expanded.sigmoid());
}

at::Tensor squeeze_excite(const at::Tensor& input, const Convolution& reduce,
                          const Convolution& expand) {
  return gate_channels(input, reduce, expand, {});
}

at::Tensor hard_squeeze_excite(const at::Tensor& input, const Convolution& reduce,
                               const Convolution& expand) {
  return gate_channels(input, reduce, expand, {.relu = true, .hard_sigmoid = true});
}

}  // namespace ferry
