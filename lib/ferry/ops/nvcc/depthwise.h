#pragma once

#include <optional>

#include <ferry/ops/fused.h>

namespace ferry::fast_path {

// Nothing for any other kind of convolution. `type` is 16-bit, and the operands are on one GPU.
std::optional<at::Tensor> convolve_depthwise(const at::Tensor& given, const Convolution& conv,
                                             at::ScalarType type);

}  // namespace ferry::fast_path
