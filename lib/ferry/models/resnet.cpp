// He et al., "Deep Residual Learning for Image Recognition", 2015, as torchvision lays it out.
#include <array>

#include <ferry/models/detail/builtin.h>
#include <ferry/models/detail/resnet_trunk.h>
#include <ferry/ops/transformer.h>

namespace ferry {
namespace {

class ResNet : public torch::nn::Module {
 public:
  ResNet(int depth, Stem stem, const ModelShape& shape)
      : max_pool_(stem != Stem::small),
        trunk_(*this, depth, stem, shape.channels),
        classifier_(register_module(
            "fc", std::make_shared<Linear>(trunk_.stage_width(ResNetTrunk::stage_count - 1),
                                           shape.classes))) {}

  at::Tensor forward(const at::Tensor& images) const {
    const at::Tensor features = global_average_pool(trunk_(images, max_pool_));
    return linear_layer(features, classifier_->weight, classifier_->bias);
  }

 private:
  bool max_pool_;
  ResNetTrunk trunk_;
  std::shared_ptr<Linear> classifier_;
};

}  // namespace

ResNetTrunk::ResNetTrunk(torch::nn::Module& owner, int depth, Stem stem, int64_t channels,
                         int dilated_stages)
    : expansion_(depth >= 50 ? 4 : 1),
      stem_(owner, "conv1", "bn1",
            stem == Stem::small ? ConvOptions{.in = channels, .out = 64}
                                : ConvOptions{.in = channels, .out = 64, .kernel = 7, .stride = 2}),
      stages_(stage_count) {
  const auto block_counts = depth == 18 ? std::array{2, 2, 2, 2} : std::array{3, 4, 6, 3};
  int64_t in = 64;
  int64_t dilation = 1;
  for (int stage = 0; stage < stage_count; ++stage) {
    torch::nn::Module& group = add_group(owner, "layer" + std::to_string(stage + 1));
    for (int block = 0; block < block_counts[stage]; ++block) {
      const bool halves = stage > 0 && block == 0;
      const bool dilates = halves && stage >= stage_count - dilated_stages;
      stages_[stage].push_back(make_block(add_group(group, std::to_string(block)), in,
                                          stage_width(stage), halves && !dilates ? 2 : 1,
                                          dilation));
      if (dilates) dilation *= 2;
      in = stage_width(stage);
    }
  }
}

ResNetTrunk::Block ResNetTrunk::make_block(torch::nn::Module& owner, int64_t in, int64_t out,
                                           int64_t stride, int64_t dilation) const {
  Block block;
  const auto add = [&](const ConvOptions& options) {
    const std::string number = std::to_string(block.layers.size() + 1);
    block.layers.emplace_back(owner, "conv" + number, "bn" + number, options);
  };
  if (expansion_ == 1) {
    add({.in = in, .out = out, .stride = stride, .dilation = dilation});
    add({.in = out, .out = out, .dilation = dilation});
  } else {
    const int64_t narrow = out / expansion_;
    add({.in = in, .out = narrow, .kernel = 1});
    add({.in = narrow, .out = narrow, .stride = stride, .dilation = dilation});
    add({.in = narrow, .out = out, .kernel = 1});
  }
  if (stride != 1 || in != out) {
    block.downsample.emplace(add_group(owner, "downsample"), "0", "1",
                             ConvOptions{.in = in, .out = out, .kernel = 1, .stride = stride});
  }
  return block;
}

at::Tensor ResNetTrunk::operator()(const at::Tensor& images, bool max_pool) const {
  Features features = stem(images, max_pool);
  for (int index = 0; index < stage_count; ++index) features = stage(index, std::move(features));
  return features.main;
}

Features ResNetTrunk::stem(const at::Tensor& images, bool max_pool) const {
  return stem_(images, {.activation = Activation::relu, .max_pool = max_pool});
}

Features ResNetTrunk::stage(int index, Features input) const {
  for (const Block& block : stages_[index]) {
    at::Tensor branch = input.main;
    for (size_t layer = 0; layer + 1 < block.layers.size(); ++layer) {
      branch = block.layers[layer](branch, {.activation = Activation::relu}).main;
    }
    const at::Tensor shortcut =
        block.downsample ? (*block.downsample)(input.skip).main : input.skip;
    input = block.layers.back()(branch, {.residual = shortcut, .activation = Activation::relu});
  }
  return input;
}

void add_resnets(ModelTable& models) {
  for (const int depth : {18, 34, 50}) {
    const auto make = [depth](const ModelOptions& options, const ModelShape& shape) {
      return with_layout(options, std::make_shared<ResNet>(depth, options.stem, shape));
    };
    models["resnet" + std::to_string(depth)] = {.kind = ModelKind::classification,
                                                .make = make,
                                                .has_small_stem = true,
                                                .blocks = ResNetTrunk::blocks};
  }
  models["resnet18"].signature = {{"layer4.1.conv2.weight", 512}, {"layer4.2.conv1.weight", 0}};
  models["resnet34"].signature = {{"layer4.2.conv2.weight", 512}, {"layer4.2.conv3.weight", 0}};
  models["resnet50"].signature = {{"layer4.2.conv2.weight", 512},
                                  {"layer4.2.conv3.weight", 2048},
                                  {"layer3.6.conv1.weight", 0}};
}

}  // namespace ferry
