// What ConvNeXt and ViT share. Their weights start as in timm.
#pragma once

#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>
#include <ATen/ops/linspace.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/rand.h>
#include <ATen/ops/zeros.h>

#include <ferry/models/detail/parts.h>
#include <ferry/ops/transformer.h>

namespace ferry {

struct WeightAndBias {
  at::Tensor weight;
  at::Tensor bias;
};

inline at::Tensor small_normal(at::IntArrayRef sizes) { return at::empty(sizes).normal_(0, 0.02); }

// Adds a linear layer or, for four sizes, a convolution.
inline WeightAndBias add_layer(torch::nn::Module& owner, const std::string& name,
                               at::IntArrayRef sizes) {
  torch::nn::Module& layer = add_group(owner, name);
  at::Tensor weight = small_normal(sizes);
  if (sizes.size() == 4) weight = weight.contiguous(at::MemoryFormat::ChannelsLast);
  return {layer.register_parameter("weight", weight),
          layer.register_parameter("bias", at::zeros(sizes[0]))};
}

inline LayerNormalization add_norm_layer(torch::nn::Module& owner, const std::string& name,
                                         int64_t width) {
  torch::nn::Module& layer = add_group(owner, name);
  return {layer.register_parameter("weight", at::ones(width)),
          layer.register_parameter("bias", at::zeros(width))};
}

// Two linear layers around a GELU, four times as wide as their input.
class Mlp {
 public:
  Mlp() = default;
  Mlp(torch::nn::Module& owner, int64_t width)
      : first_(add_layer(owner, "fc1", {4 * width, width})),
        second_(add_layer(owner, "fc2", {width, 4 * width})) {}

  Branch operator()(const at::Tensor& input, const at::Tensor& scale,
                    const at::Tensor& keep) const {
    const at::Tensor hidden = bias_gelu(linear_layer(input, first_.weight), first_.bias);
    return {linear_layer(hidden, second_.weight), second_.bias, scale, keep};
  }

 private:
  WeightAndBias first_;
  WeightAndBias second_;
};

// Draws stochastic depth's factors for a whole model at once. The chance of a skip rises from 0 in
// the first block to `deepest` in the last.
class DropPaths {
 public:
  DropPaths(double deepest, int64_t blocks, int64_t branches, int64_t samples,
            const at::TensorOptions& options) {
    if (deepest == 0) return;
    const at::Tensor survival = at::linspace(1, 1 - deepest, blocks, options).view({-1, 1, 1});
    factors_ = at::rand({blocks, branches, samples}, options).lt_(survival).div_(survival);
  }

  // The result is undefined where nothing is skipped.
  at::Tensor keep(int64_t block, int64_t branch = 0) const {
    return factors_.defined() ? factors_[block][branch] : at::Tensor();
  }

 private:
  at::Tensor factors_;
};

}  // namespace ferry
