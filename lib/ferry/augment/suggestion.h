#pragma once

#include <ferry/augment/options.h>

namespace ferry {

// Sets what is still automatic for regression. A measured value may depend on left and right, on a
// part that a crop would cut away, or on its scale.
inline void suggest_for_measurements(AugmentOptions& augment) {
  if (!augment.flip) augment.flip = 0;
  if (augment.crop == Crop::automatic) augment.crop = Crop::letterbox;
}

}  // namespace ferry
