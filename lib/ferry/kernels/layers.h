// Launchers for the fused layers. Activations are 16-bit, channels-last and 16-byte aligned, and
// have a multiple of 8 channels. Every sum is taken in a fixed order.
#pragma once

#include <cstdint>

#include <ferry/kernels/launch.h>

namespace ferry::kernels {

// Of a batch with fewer than 2^31 elements.
struct Extent {
  Dtype dtype;
  int images;
  int height;
  int width;
  int channels;

  int rows() const { return images * height * width; }
};

enum class Nonlinearity { none, relu, silu, hardswish };

struct NormState {
  const float* weight;
  const float* bias;
  float* running_mean;
  float* running_var;
  int64_t* batches_tracked;  // May be null.
  float momentum;
  float eps;
};

// A BatchNorm's passes hand each other one table of floats, with a value a channel in each row.
enum TableRow { scale_row, shift_row, mean_row, inverse_std_row, forward_rows };
enum SlopeRow { slope_row, offset_row, backward_rows };

// The floats of scratch that a sum over a batch needs.
int64_t reduction_scratch(const Extent& extent);

// Fills `table` from the batch, and updates the running statistics.
void batch_statistics(const Extent& extent, const void* input, const NormState& state, float* table,
                      float* scratch, cudaStream_t stream);

struct NormForward {
  Extent extent;
  const void* input;
  const float* table;  // Null to use the running statistics.
  NormState state;
  const void* residual;  // May be null, and must be for hardswish.
  Nonlinearity nonlinearity;
  void* output;
  uint8_t* mask;  // If not null, gets a bit an element: whether ReLU let it pass.
};
void normalize(const NormForward& job, cudaStream_t stream);

// BatchNorm, ReLU and a 3 x 3 max-pool of stride 2. If not null, `winners` gets the input element
// behind each output, and `taps` a byte for its place in the window.
void normalize_pool(const NormForward& job, void* winners, uint8_t* taps, cudaStream_t stream);

struct NormBackward {
  Extent extent;
  const void* input;
  const float* table;
  Nonlinearity nonlinearity;
  const uint8_t* mask;   // For ReLU after a residual.
  const void* residual;  // For SiLU after a residual.
  const void* gradient;
  const void* second_gradient;  // If not null, added to the first.
  // Gets the gradient before the nonlinearity, which is also the residual's. May be null if the
  // three optional inputs are.
  void* inner_gradient;
  float* weight_gradient;
  float* bias_gradient;
  float* slopes;
};
// Fills the last four. `population` is the number of values behind each channel's statistics.
void sum_gradients(const NormBackward& job, int population, float* scratch, cudaStream_t stream);
void input_gradient(const NormBackward& job, void* result, cudaStream_t stream);

// What the way back through normalize_pool needs, once sum_gradients has run on the winners.
struct PoolBackward {
  NormBackward winners;
  const uint8_t* taps;
};
// `extent` is the input's.
void pooled_input_gradient(const Extent& extent, const void* input, const PoolBackward& pool,
                           void* result, cudaStream_t stream);

// Scales each of `filters` rows of `weight` by its BatchNorm, and writes the remaining shift.
void fold_weights(Dtype dtype, const float* weight, int filters, int filter_size,
                  const NormState& state, void* folded, void* bias, cudaStream_t stream);

// Regroups images with few channels for the tensor cores. With a `block` of 2, each 2 x 2 pixels
// of up to 4 channels become one pixel of 16; with 1, a pixel of up to 8 channels is padded to 8.
struct Regrouping {
  Extent source;
  int block;
  int padding;  // Zeros before the first row and column.
  int height;
  int width;

  int channels() const { return 8 * block; }
};
void regroup(const Regrouping& plan, const void* source, void* result, cudaStream_t stream);
// The inverse, into fp32.
void ungroup(const Regrouping& plan, const void* grouped, float* result, cudaStream_t stream);

// `count` is a multiple of 8.
void widen(Dtype dtype, const void* source, int64_t count, float* result, cudaStream_t stream);

// result[image][channel] = factor * the sum over pixels of input, or of input * other if given.
void sum_pixels(const Extent& extent, const void* input, const void* other, float factor,
                float* result, cudaStream_t stream);

// result = input * gate[image][channel] + factor * offset[image][channel]; `offset` may be null.
void gate_pixels(const Extent& extent, const void* input, const float* gate, const float* offset,
                 float factor, void* result, cudaStream_t stream);

// `fine` is the extent of `skip`; `coarse` has half its height and width, rounded up.
void upsample_concat(const Extent& fine, int coarse_channels, const void* coarse, const void* skip,
                     void* result, cudaStream_t stream);
void split_upsampled_gradient(const Extent& fine, int coarse_channels, const void* gradient,
                              void* coarse, void* skip, cudaStream_t stream);

// Keeps the stream busy, so that what is queued behind can be timed without its launch costs.
void hold_stream(int microseconds, cudaStream_t stream);

}  // namespace ferry::kernels
