// Launchers for the layers of transformers and ConvNeXt, which see a batch as rows of channels.
// Every array is contiguous and 16-byte aligned, and every sum is taken in a fixed order.
#pragma once

#include <cstdint>

#include <ferry/kernels/dropout.h>
#include <ferry/kernels/launch.h>

namespace ferry::kernels {

// These have fewer than 2^31 elements, and a width that is a multiple of 8.
struct Rows {
  Dtype dtype;
  int count;
  int width;
};

constexpr int widest_layer_norm = 3072;

// sum = stream + keep * scale * (branch + bias), and output = LayerNorm(sum).
struct AddNorm {
  Rows rows;
  int rows_per_sample;
  const void* branch;
  // Each of these four may be null. `keep` has a value for each sample.
  const float* stream;
  const float* bias;
  const float* scale;
  const float* keep;
  // If `weight` is null, the output is the sum, rounded to 16 bits.
  const float* weight;
  const float* shift;
  float eps;
  // This may be null if `stream`, `scale` and `keep` are, and `weight` is not.
  float* sum;
  void* output;
  // Each row's mean and inverse standard deviation.
  float2* moments;
  // For BERT, whose stream goes on from the LayerNorm: the output in full precision. `of_sum` is
  // then its gradient, and `dropout` takes the place of `keep` and `scale`.
  float* onward = nullptr;
  Dropout dropout;
};
void add_norm(const AddNorm& job, cudaStream_t stream);

enum AddNormParameter { weight_sums, shift_sums, bias_sums, scale_sums, add_norm_parameters };

struct AddNormGradients {
  const void* of_output;
  const float* of_sum;  // May be null.
  float* of_stream;     // May be null.
  void* of_branch;
  // A row for each AddNormParameter.
  float* of_parameters;
  float* scratch;
};
// Sizes of scratch are in floats.
int64_t add_norm_scratch(const Rows& rows);
// Of the job's large arrays, this reads `sum` for a LayerNorm, and `branch` for a scale or in place
// of a missing sum.
void add_norm_backward(const AddNorm& job, const AddNormGradients& gradients, cudaStream_t stream);

// output = GELU(input + bias), in the form that uses erf.
void bias_gelu(const Rows& rows, const void* input, const float* bias, void* output,
               cudaStream_t stream);

int64_t column_scratch(const Rows& rows);
void bias_gelu_backward(const Rows& rows, const void* input, const float* bias,
                        const void* gradient, void* of_input, float* of_bias, float* scratch,
                        cudaStream_t stream);
void sum_columns(const Rows& rows, const void* input, float* result, float* scratch,
                 cudaStream_t stream);

// Adds up `count` rows of `width` floats.
void add_partial_sums(const float* partial, int count, int width, float* result,
                      cudaStream_t stream);

}  // namespace ferry::kernels
