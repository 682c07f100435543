#include <ferry/ops/nvcc/scoring.h>

#include <ATen/ops/eye.h>
#include <ATen/ops/kron.h>

#include <ferry/ops/nvcc/operands.h>
#include <ferry/ops/transformer.h>
#include <ferry/tensor/autocast.h>

namespace ferry::fast_path {

// The tensor cores need rows of a multiple of 8 values. So 8 pixels make one row, and the weight is
// repeated along a diagonal. With few weights, the extra arithmetic hides behind the memory
// traffic.
std::optional<at::Tensor> convolve_scoring(const at::Tensor& input, const Convolution& conv) {
  constexpr int64_t pixels_a_row = 8;
  constexpr int64_t most_weights = 1024;
  const at::Tensor& weight = conv.weight;
  if (!is_half(Autocast::current(at::kCUDA)) || !is_packed_batch(input) || !is_batch(weight))
    return {};
  const int64_t filters = weight.size(0);
  const int64_t channels = input.size(1);
  const bool covered = weight.sizes() == at::IntArrayRef{filters, channels, 1, 1} &&
                       filters % 8 != 0 && weight.numel() <= most_weights && conv.stride == 1 &&
                       conv.padding == 0 && conv.groups == 1 &&
                       input.numel() / channels % pixels_a_row == 0;
  if (!covered) return {};

  const at::Tensor rows = input.permute({0, 2, 3, 1}).reshape({-1, pixels_a_row * channels});
  const at::Tensor diagonal = at::kron(at::eye(pixels_a_row, weight.options()),
                                       weight.reshape({filters, channels}).contiguous());
  const at::Tensor bias = conv.bias.defined() ? conv.bias.repeat(pixels_a_row) : conv.bias;
  return ferry::linear_layer(rows, diagonal, bias)
      .view({input.size(0), input.size(2), input.size(3), filters})
      .permute({0, 3, 1, 2});
}

}  // namespace ferry::fast_path
