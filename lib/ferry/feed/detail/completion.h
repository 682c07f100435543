#pragma once

#include <ferry/feed/detail/sample_maker.h>

namespace ferry::detail {

// Does what needs all of a batch's samples, once the workers have made them.
void complete_batch(const Workshop& shop, HostBatch& batch);

}  // namespace ferry::detail
