#pragma once

#include <ATen/core/Tensor.h>

namespace ferry {

inline at::Tensor at_least_fp32(const at::Tensor& tensor) {
  return tensor.element_size() < 4 ? tensor.to(at::kFloat) : tensor;
}

}  // namespace ferry
