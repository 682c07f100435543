#pragma once

#include <array>
#include <vector>

#include <ferry/models/detail/token_parts.h>
#include <ferry/models/entry.h>

namespace ferry {

struct ConvNextSize {
  const char* name;
  // Of the first stage. Each later stage is twice as wide.
  int64_t width;
  int third_stage_blocks;
};
constexpr std::array<ConvNextSize, 3> kConvNextSizes{
    {{"convnext_tiny", 96, 9}, {"convnext_small", 96, 27}, {"convnext_base", 128, 27}}};

// A ConvNeXt without its classifier. Its layers become children of `owner`, named as in timm.
class ConvNextTrunk {
 public:
  static constexpr int stride = 32;

  ConvNextTrunk(torch::nn::Module& owner, const ConvNextSize& size, const ModelOptions& options,
                int64_t channels);

  // Returns each stage's result as N x H x W x C. The first three have been through the LayerNorm
  // that begins the next stage.
  std::vector<at::Tensor> operator()(const at::Tensor& images, bool training) const;

  // Returns the traits that the trunk gives to any model.
  static ModelEntry entry();

 private:
  struct Block {
    Block(torch::nn::Module& owner, int64_t width);
    Branch operator()(const at::Tensor& input, const at::Tensor& keep) const;

    std::vector<at::Tensor> parameters;
    at::Tensor scale;
    WeightAndBias depthwise;
    LayerNormalization norm;
    Mlp mlp;
  };

  struct Stage {
    // The stem's norm follows its convolution, and that of every other stage comes first.
    LayerNormalization norm;
    WeightAndBias downsample;
    std::vector<Block> blocks;
  };

  Features run_block(const Block& block, const Features& input, const at::Tensor& keep) const;

  std::array<Stage, 4> stages_;
  int64_t block_count_ = 0;
  double drop_path_;
  bool checkpointing_;
};

}  // namespace ferry
