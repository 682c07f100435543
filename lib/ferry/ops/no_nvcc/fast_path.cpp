#include <ferry/ops/detail/fast_path.h>

namespace ferry::fast_path {

std::optional<at::Tensor> convolve(const at::Tensor&, const Convolution&) { return {}; }

std::optional<Features> normalize(const at::Tensor&, const Normalization&, const Epilogue&) {
  return {};
}

std::optional<at::Tensor> convolve_folded(const at::Tensor&, const Convolution&,
                                          const Normalization&, const Epilogue&) {
  return {};
}

std::optional<Features> train_stem(const at::Tensor&, const Convolution&, const Normalization&,
                                   const Epilogue&) {
  return {};
}

std::optional<at::Tensor> squeeze_excite(const at::Tensor&, const Convolution&, const Convolution&,
                                         GateActivations) {
  return {};
}

std::optional<at::Tensor> max_pool_2x2(const at::Tensor&) { return {}; }

std::optional<at::Tensor> upsample_concat(const at::Tensor&, const at::Tensor&) { return {}; }

std::optional<at::Tensor> class_loss(const at::Tensor&, const ClassTargets&) { return {}; }

std::optional<at::Tensor> pixel_loss_sums(const at::Tensor&, const at::Tensor&,
                                          const PixelLossTerms&) {
  return {};
}

std::optional<Features> add_layer_norm(const at::Tensor&, const Branch&, const LayerNormalization*,
                                       bool) {
  return {};
}

std::optional<at::Tensor> bias_gelu(const at::Tensor&, const at::Tensor&) { return {}; }

std::optional<at::Tensor> linear_layer(const at::Tensor&, const at::Tensor&, const at::Tensor&) {
  return {};
}

std::optional<at::Tensor> embed_patches(const at::Tensor&, const at::Tensor&) { return {}; }

std::optional<at::Tensor> self_attention(const at::Tensor&, int64_t) { return {}; }

std::optional<at::Tensor> packed_attention(const at::Tensor&, const Packing&, int64_t, double) {
  return {};
}

std::optional<Features> dropout_add_layer_norm(const at::Tensor&, const Branch&,
                                               const LayerNormalization&, double) {
  return {};
}

}  // namespace ferry::fast_path
