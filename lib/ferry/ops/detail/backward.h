// Hand-written gradients, without autograd's headers.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <vector>

namespace ferry {

using Tensors = std::vector<at::Tensor>;

struct BackwardCall {
  // One for each output; at least one is defined.
  Tensors gradients;
  Tensors saved;
  // For each input, whether anything asks for its gradient.
  std::vector<bool> wanted;
};

// Returns a gradient for each input.
using Backward = std::function<Tensors(const BackwardCall&)>;

// Computes an operator's one output from its saved tensors, with libtorch's operators.
using PlainForward = std::function<at::Tensor(const Tensors& saved)>;

// Whether autograd would record an operator on these, of which some may be undefined.
bool needs_gradient(const Tensors& inputs);

// Makes `backward` the gradient of `outputs`, which have no history yet and are not in `saved`.
// A second derivative needs `plain`, and `saved` must then begin with the inputs.
void record_backward(const char* name, const Tensors& inputs, const Tensors& outputs,
                     const Tensors& saved, Backward backward, PlainForward plain = {});

// An alias of `tensor` whose gradient is held back while backward goes on for a few layers, and
// passed on once `finish` has run. Until then nothing reads it, so it may still be in the making.
at::Tensor with_late_gradient(const at::Tensor& tensor, std::function<void()> finish);

}  // namespace ferry
