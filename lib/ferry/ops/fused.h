// Convolution, BatchNorm and what follows them, in few sweeps over memory.
//
// On a GPU under a 16-bit Autocast these run Ferry's kernels. Everywhere else, and for any shape
// that the kernels do not cover, they run the ATen operators that PyTorch would.
#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

namespace ferry {

enum class Activation { none, relu, silu, hardswish };

/// The arguments of `conv2d`. The bias may be undefined.
struct Convolution {
  at::Tensor weight;
  at::Tensor bias;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
  int64_t groups = 1;
};

/// The state of a `BatchNorm2d`. Training updates the last three tensors in place;
/// `batches_tracked` may be undefined.
struct Normalization {
  at::Tensor weight;
  at::Tensor bias;
  at::Tensor running_mean;
  at::Tensor running_var;
  at::Tensor batches_tracked;
  bool training = true;
  double momentum = 0.1;
  double eps = 1e-5;
};

/// What follows a BatchNorm, in this order.
struct Epilogue {
  /// Added if defined.
  at::Tensor residual;
  Activation activation = Activation::none;
  /// 3 x 3, with stride 2 and padding 1.
  bool max_pool = false;
};

/// One result under two names. Where it has two consumers, give each its own: their gradients are
/// then added inside a fused kernel, not in a sweep of their own. Change neither in place.
struct Features {
  at::Tensor main;
  at::Tensor skip;
};

/// `conv2d`.
at::Tensor convolve(const at::Tensor& input, const Convolution& conv);

/// `batch_norm`, then the epilogue.
Features normalize(const at::Tensor& input, const Normalization& norm, const Epilogue& then = {});

/// Both of the above. In inference the BatchNorm is folded into the convolution.
Features convolve_normalize(const at::Tensor& input, const Convolution& conv,
                            const Normalization& norm, const Epilogue& then = {});

/// The mean of each channel of each image, as N x C.
at::Tensor global_average_pool(const at::Tensor& input);

/// Repeats each pixel of `coarse` 2 x 2 times, crops that to the size of `skip`, and appends the
/// channels of `skip`.
at::Tensor upsample_concat(const at::Tensor& coarse, const at::Tensor& skip);

/// Squeeze-and-excitation: scales each channel by sigmoid(expand(silu(reduce(its image's means)))).
/// Both convolutions are 1 x 1 with a bias.
at::Tensor squeeze_excite(const at::Tensor& input, const Convolution& reduce,
                          const Convolution& expand);

/// MobileNetV3's form of it, with ReLU in place of SiLU and the hard sigmoid. Do not change the
/// result in place.
at::Tensor hard_squeeze_excite(const at::Tensor& input, const Convolution& reduce,
                               const Convolution& expand);

/// Whether this process uses the fused kernels: unless FERRY_FUSED=0 is in its environment.
bool fusion_enabled();
void set_fusion_enabled(bool on);

}  // namespace ferry
