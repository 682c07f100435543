#pragma once

#include <ferry/ops/fused.h>

namespace ferry {

// What follows each of the two convolutions of squeeze-and-excitation.
struct GateActivations {
  // Otherwise SiLU follows the first.
  bool relu = false;
  // Otherwise the sigmoid follows the second.
  bool hard_sigmoid = false;
};

// Squeeze-and-excitation in any of its forms. After a hard sigmoid, do not change the result in
// place.
at::Tensor gate_channels(const at::Tensor& input, const Convolution& reduce,
                         const Convolution& expand, GateActivations activations);

}  // namespace ferry
