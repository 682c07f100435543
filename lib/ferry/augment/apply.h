// The CPU's side of what the CUDA kernels do.
#pragma once

#include <cstdint>
#include <vector>

#include <ferry/augment/pixel_ops.h>
#include <ferry/augment/plan.h>
#include <ferry/image/image.h>

namespace ferry {

// In place, on packed pixels. Unless there are three channels, each is treated as a grey image.
void apply_ops(const PixelOps& ops, uint8_t* image, Size size, int channels);

// Resamples `source` and applies the ops. Unless `mask` is null, the source's last channel is a
// mask, and is written there.
void render(ImageView source, const Mapping& mapping, const PixelOps& ops, Size size,
            uint8_t* image, uint8_t* mask);

// `mean` and `deviation` have one value, or one a channel, on a scale of 0 to 1.
PixelScaling make_normalization(const std::vector<double>& mean,
                                const std::vector<double>& deviation);

}  // namespace ferry
