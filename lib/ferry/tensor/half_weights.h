// 16-bit copies of fp32 weights, which the optimizer keeps current so that no layer casts.
#pragma once

#include <ATen/core/Tensor.h>

namespace ferry {

// `weight` as `dtype`, with its strides, outside autograd. That is the kept copy where there is
// one (brought up to date if other code has changed the weight), and otherwise a fresh cast.
at::Tensor half_weight(const at::Tensor& weight, at::ScalarType dtype);

// Keeps a copy of one weight while it lives.
class KeptHalfWeight {
 public:
  KeptHalfWeight(at::Tensor weight, at::ScalarType dtype);
  ~KeptHalfWeight();
  KeptHalfWeight(const KeptHalfWeight&) = delete;
  KeptHalfWeight& operator=(const KeptHalfWeight&) = delete;

  // Recast first if the weight's version has moved. Its address never changes.
  const at::Tensor& current();
  // The caller has changed the weight and written the copy too.
  void mark_current();

 private:
  at::Tensor weight_;
  at::Tensor copy_;
  int64_t version_ = 0;
};

}  // namespace ferry
