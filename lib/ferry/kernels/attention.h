// Launchers for self-attention over short sequences, on 16-bit arrays that are 16-byte aligned.
#pragma once

#include <ferry/kernels/dropout.h>
#include <ferry/kernels/launch.h>

namespace ferry::kernels {

constexpr int head_width = 64;

struct Attention {
  Dtype dtype;
  int samples;
  int tokens;
  int heads;
  // samples x tokens x 3 x heads x head_width, which holds the queries, keys and values.
  const void* qkv;
  // samples x tokens x heads x head_width.
  void* output;
  // samples x heads x tokens: the base-2 logarithm of each softmax's denominator.
  float* log_sums;
  // If this is set, the samples of `qkv` and `output` lie end to end. It holds the first token of
  // each, and then their total; `tokens` is the most that one has.
  const int* starts = nullptr;
  // It applies to the softmax's weights, and needs `starts`.
  Dropout dropout;
};

// Returns whether the current device has the instructions, and room for all of a head's keys and
// values in shared memory.
bool has_attention_kernels(int tokens);

void attend(const Attention& job, cudaStream_t stream);

// `scratch` has the size of `log_sums`, and `result` is laid out as `qkv`.
void attend_backward(const Attention& job, const void* gradient, float* scratch, void* result,
                     cudaStream_t stream);

}  // namespace ferry::kernels
