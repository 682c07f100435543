// A ResNet's first convolution: 64 filters of 7 x 7 at stride 2. cuDNN has no good plan for so few
// channels. The images and the weight come regrouped with a block of 2, which makes this a 4 x 4
// convolution of 16 channels, and `input` is the extent of those images.
#pragma once

#include <cstdint>

#include <ferry/kernels/layers.h>

namespace ferry::kernels {

constexpr int stem_filters = 64;
constexpr int stem_side = 7;

// The launchers below need code that was compiled for sm_80 or later.
bool has_stem_kernels();

// Each returns a number of floats.
int64_t stem_statistics_scratch(const Extent& input);
int64_t stem_gradient_scratch(const Extent& input);

struct StemStatistics {
  NormState state;
  float* table;
  float* scratch;
};
// With `statistics`, it also does for the output what batch_statistics would.
void stem_forward(const Extent& input, const void* images, const void* weight, void* output,
                  const StemStatistics* statistics, cudaStream_t stream);

// `source` is the output's gradient. With `pool` it is the output itself, whose gradient is then
// never stored. `result` is not regrouped: it is 64 x 7 x 7 x `channels`.
void stem_weight_gradient(const Extent& input, const void* images, const void* source,
                          const PoolBackward* pool, int channels, float* scratch, float* result,
                          cudaStream_t stream);

}  // namespace ferry::kernels
