// The layers of transformers and ConvNeXt, in few sweeps over memory. Channels are the last
// dimension of every tensor here, and samples the first.
//
// As in fused.h, these run Ferry's kernels on a GPU under a 16-bit Autocast, and ATen's operators
// everywhere else.
#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

#include <ferry/ops/fused.h>

namespace ferry {

/// The state of a `LayerNorm` over the last dimension.
struct LayerNormalization {
  at::Tensor weight;
  at::Tensor bias;
  double eps = 1e-6;
};

/// What a block adds to the residual stream: `keep * scale * (values + bias)`. All but `values` may
/// be undefined.
struct Branch {
  at::Tensor values;
  /// The bias of the layer that made the values. Its gradient costs no extra sweep here.
  at::Tensor bias;
  /// Layer scale, with a factor for each channel.
  at::Tensor scale;
  /// Stochastic depth, with a factor for each sample.
  at::Tensor keep;
};

/// Adds the branch to the stream, which may be undefined or broadcast. `skip` is the sum in full
/// precision, and `main` is the sum for the next layer to read.
Features add_branch(const at::Tensor& stream, const Branch& branch);

/// As `add_branch`, but `main` is the LayerNorm of the sum.
Features add_layer_norm(const at::Tensor& stream, const Branch& branch,
                        const LayerNormalization& norm);

/// Returns the LayerNorm of `input + bias`. The bias may be undefined.
at::Tensor bias_layer_norm(const at::Tensor& input, const at::Tensor& bias,
                           const LayerNormalization& norm);

/// Returns the GELU of `input + bias`, in its exact form.
at::Tensor bias_gelu(const at::Tensor& input, const at::Tensor& bias);

/// `linear`, on the optimizer's 16-bit copy of the weight. The weight's gradient is computed in
/// fp32 on a second stream. The bias may be undefined.
at::Tensor linear_layer(const at::Tensor& input, const at::Tensor& weight,
                        const at::Tensor& bias = {});

/// Convolves N x C x H x W images with a stride as large as the square filters, and no bias.
/// Returns N x rows x columns x filters.
at::Tensor embed_patches(const at::Tensor& images, const at::Tensor& weight);

/// Multi-head attention with no mask. `qkv` is N x tokens x 3C, with the queries, keys and values
/// side by side. Returns N x tokens x C.
at::Tensor self_attention(const at::Tensor& qkv, int64_t heads);

}  // namespace ferry
