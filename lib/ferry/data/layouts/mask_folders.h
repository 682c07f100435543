#pragma once

#include <vector>

#include <ferry/data/layouts/mask_pairs.h>
#include <ferry/staging/origin.h>

namespace ferry::detail {

// Pairs as `pair_masks` does, and then looks into the folders beside the images, because names
// alone can point to the wrong folder or to none. Where that leaves several, it throws an
// InputError.
std::vector<MaskPair> find_masks(const Origin& origin, MaskRules& rules);

}  // namespace ferry::detail
