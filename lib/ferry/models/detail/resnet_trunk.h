#pragma once

#include <optional>
#include <vector>

#include <ferry/models/detail/parts.h>
#include <ferry/models/registry.h>

namespace ferry {

// A ResNet without its classifier. Its layers become children of `owner`, named as in torchvision.
class ResNetTrunk {
 public:
  static constexpr int stage_count = 4;
  static constexpr const char* blocks = R"(layer\d\.\d+\.)";

  // The last `dilated_stages` keep their resolution, and spread their kernels instead.
  ResNetTrunk(torch::nn::Module& owner, int depth, Stem stem, int64_t channels,
              int dilated_stages = 0);

  // The stem, then every stage.
  at::Tensor operator()(const at::Tensor& images, bool max_pool) const;
  Features stem(const at::Tensor& images, bool max_pool) const;
  Features stage(int index, Features input) const;
  int64_t stage_width(int index) const { return (int64_t{64} << index) * expansion_; }

 private:
  struct Block {
    std::vector<ConvNorm> layers;
    std::optional<ConvNorm> downsample;
  };

  Block make_block(torch::nn::Module& owner, int64_t in, int64_t out, int64_t stride,
                   int64_t dilation) const;

  int64_t expansion_;
  ConvNorm stem_;
  std::vector<std::vector<Block>> stages_;
};

}  // namespace ferry
