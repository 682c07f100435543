// The names that other libraries give to the tensors of Ferry's built-in models.
#pragma once

#include <vector>

#include <ferry/weights/detail/weight_match.h>

namespace ferry::detail {

// Returns the tensors under the names that the built-in models have. They keep their own if the
// `wanted` tensors are named in their style, as those of a scripted model may be.
RawTensors with_standard_names(const RawTensors& saved,
                               const std::vector<WantedTensor>& wanted = {});

}  // namespace ferry::detail
