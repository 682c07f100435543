// Launchers for depthwise convolutions, on activations as layers.h describes them.
#pragma once

#include <ferry/kernels/layers.h>

namespace ferry::kernels {

// One square filter for each channel, padded by half its side.
struct Depthwise {
  Extent input;
  int side;    // 3 or 5, or 7 with a stride of 1.
  int stride;  // 1 or 2.

  Extent output() const {
    return {input.dtype, input.images, (input.height - 1) / stride + 1,
            (input.width - 1) / stride + 1, input.channels};
  }
};

// Rounds channels x side x side floats into `taps`, which are side x side x channels.
void arrange_taps(const Depthwise& conv, const float* weight, void* taps, cudaStream_t stream);

void depthwise_forward(const Depthwise& conv, const void* input, const void* taps, void* output,
                       cudaStream_t stream);
void depthwise_input_gradient(const Depthwise& conv, const void* gradient, const void* taps,
                              void* result, cudaStream_t stream);

// In floats.
int64_t depthwise_scratch(const Depthwise& conv);
// `result` is laid out as the weight.
void depthwise_weight_gradient(const Depthwise& conv, const void* input, const void* gradient,
                               float* scratch, float* result, cudaStream_t stream);

}  // namespace ferry::kernels
