#pragma once

#include <functional>
#include <vector>

#include <ferry/ops/fused.h>

namespace ferry {

// Returns `block(input)`, but keeps none of its activations: backward runs it again. So it must
// draw no random numbers, and `parameters` must hold all that it learns.
Features checkpointed(const std::function<Features(const Features&)>& block, const Features& input,
                      const std::vector<at::Tensor>& parameters);

}  // namespace ferry
