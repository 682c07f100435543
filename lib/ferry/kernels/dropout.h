#pragma once

#include <cstdint>

namespace ferry::kernels {

// No mask is stored: forward and backward both work it out from the seed and an element's index.
struct Dropout {
  // This is on the device, so that a CUDA graph can change it. It may be null if nothing is
  // dropped.
  const int64_t* seed = nullptr;
  float probability = 0;
};

}  // namespace ferry::kernels
