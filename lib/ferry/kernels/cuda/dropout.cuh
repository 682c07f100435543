#pragma once

#include <ferry/kernels/dropout.h>

namespace ferry::kernels {

class DropoutMask {
 public:
  __device__ explicit DropoutMask(const Dropout& dropout)
      : seed_(dropout.seed ? __ldg(reinterpret_cast<const uint2*>(dropout.seed)) : uint2{0, 0}),
        threshold_(static_cast<unsigned>(dropout.probability * 0x1p32f)),
        scale_(1 / (1 - dropout.probability)) {}

  // Returns 0 for an element that is dropped, and otherwise what keeps the mean as it was.
  __device__ float factor(unsigned index) const {
    unsigned bits = index * 0x9E3779B1u + seed_.x;
    bits = (bits ^ bits >> 16) * 0x85EBCA6Bu + seed_.y;
    bits = (bits ^ bits >> 13) * 0xC2B2AE35u;
    return (bits ^ bits >> 16) >= threshold_ ? scale_ : 0;
  }

 private:
  uint2 seed_;
  unsigned threshold_;
  float scale_;
};

}  // namespace ferry::kernels
