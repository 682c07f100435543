// The GPU's versions of the fused operators. Each declines what it does not cover.
#pragma once

#include <optional>

#include <ferry/ops/channel_gate.h>
#include <ferry/ops/class_loss.h>
#include <ferry/ops/fused.h>
#include <ferry/ops/pixel_loss.h>
#include <ferry/ops/text_layers.h>

namespace ferry {

inline bool may_fuse(const at::Tensor& input) { return input.is_cuda() && fusion_enabled(); }

}  // namespace ferry

namespace ferry::fast_path {

std::optional<at::Tensor> convolve(const at::Tensor& input, const Convolution& conv);

std::optional<Features> normalize(const at::Tensor& input, const Normalization& norm,
                                  const Epilogue& then);

// Inference with the BatchNorm folded into the weights.
std::optional<at::Tensor> convolve_folded(const at::Tensor& input, const Convolution& conv,
                                          const Normalization& norm, const Epilogue& then);

// A ResNet's first convolution, BatchNorm, ReLU and max-pool.
std::optional<Features> train_stem(const at::Tensor& input, const Convolution& conv,
                                   const Normalization& norm, const Epilogue& then);

std::optional<at::Tensor> squeeze_excite(const at::Tensor& input, const Convolution& reduce,
                                         const Convolution& expand, GateActivations activations);

std::optional<at::Tensor> max_pool_2x2(const at::Tensor& input);

std::optional<at::Tensor> upsample_concat(const at::Tensor& coarse, const at::Tensor& skip);

std::optional<at::Tensor> class_loss(const at::Tensor& scores, const ClassTargets& targets);

std::optional<at::Tensor> pixel_loss_sums(const at::Tensor& scores, const at::Tensor& labels,
                                          const PixelLossTerms& terms);

// `norm` may be null. Unless it `keeps_sum`, the result has no `skip`.
std::optional<Features> add_layer_norm(const at::Tensor& stream, const Branch& branch,
                                       const LayerNormalization* norm, bool keeps_sum);

std::optional<at::Tensor> bias_gelu(const at::Tensor& input, const at::Tensor& bias);

std::optional<at::Tensor> linear_layer(const at::Tensor& input, const at::Tensor& weight,
                                       const at::Tensor& bias);

std::optional<at::Tensor> embed_patches(const at::Tensor& images, const at::Tensor& weight);

std::optional<at::Tensor> self_attention(const at::Tensor& qkv, int64_t heads);

std::optional<at::Tensor> packed_attention(const at::Tensor& qkv, const Packing& packing,
                                           int64_t heads, double dropout);

std::optional<Features> dropout_add_layer_norm(const at::Tensor& stream, const Branch& branch,
                                               const LayerNormalization& norm, double dropout);

}  // namespace ferry::fast_path
