#include <ferry/ops/fused.h>

#include <ATen/ops/batch_norm.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/max_pool2d.h>
#include <ATen/ops/silu.h>

#include <atomic>
#include <cstdlib>
#include <string_view>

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
  return then.max_pool ? at::max_pool2d(out, 3, 2, 1) : out;
}

}  // namespace

bool fusion_enabled() { return fusion_switch(); }

void set_fusion_enabled(bool on) { fusion_switch() = on; }

at::Tensor convolve(const at::Tensor& input, const Convolution& conv) {
  return at::conv2d(input, conv.weight, conv.bias, conv.stride, conv.padding, conv.dilation,
                    conv.groups);
}

Features normalize(const at::Tensor& input, const Normalization& norm, const Epilogue& then) {
  const at::Tensor out = plain_normalize(input, norm, then);
  return {out, out};
}

Features convolve_normalize(const at::Tensor& input, const Convolution& conv,
                            const Normalization& norm, const Epilogue& then) {
  return normalize(convolve(input, conv), norm, then);
}

}  // namespace ferry
