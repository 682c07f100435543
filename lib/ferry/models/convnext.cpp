// Liu et al., "A ConvNet for the 2020s", 2022, as timm lays it out.
#include <ATen/ops/linear.h>

#include <ferry/base/error.h>
#include <ferry/models/detail/builtin.h>
#include <ferry/models/detail/convnext_trunk.h>
#include <ferry/ops/checkpointing.h>

namespace ferry {
namespace {

class ConvNext : public torch::nn::Module {
 public:
  ConvNext(const ConvNextSize& size, const ModelOptions& options, const ModelShape& shape)
      : trunk_(*this, size, options, shape.channels) {
    if (std::min(shape.height, shape.width) < ConvNextTrunk::stride) {
      throw InputError(
          c10::str(options.name, " needs images of at least ", ConvNextTrunk::stride, " pixels"),
          "raise data.image_size");
    }
    torch::nn::Module& head = add_group(*this, "head");
    norm_ = add_norm_layer(head, "norm", 8 * size.width);
    classifier_ = add_layer(head, "fc", {shape.classes, 8 * size.width});
  }

  at::Tensor forward(const at::Tensor& images) const {
    const at::Tensor last = trunk_(images, is_training()).back();
    const at::Tensor pooled = note_feature_map(last, 3, last.size(1), last.size(2)).mean({1, 2});
    return at::linear(bias_layer_norm(pooled, {}, norm_), classifier_.weight, classifier_.bias);
  }

 private:
  ConvNextTrunk trunk_;
  LayerNormalization norm_;
  WeightAndBias classifier_;
};

}  // namespace

ConvNextTrunk::Block::Block(torch::nn::Module& owner, int64_t width)
    : scale(owner.register_parameter("gamma", at::full(width, 1e-6))),
      depthwise(add_layer(owner, "conv_dw", {width, 1, 7, 7})),
      norm(add_norm_layer(owner, "norm", width)),
      mlp(add_group(owner, "mlp"), width) {
  parameters = owner.parameters();
}

Branch ConvNextTrunk::Block::operator()(const at::Tensor& input, const at::Tensor& keep) const {
  const Convolution conv{.weight = depthwise.weight, .padding = 3, .groups = input.size(3)};
  const at::Tensor mixed = convolve(input.permute({0, 3, 1, 2}), conv).permute({0, 2, 3, 1});
  return mlp(bias_layer_norm(mixed, depthwise.bias, norm), scale, keep);
}

ConvNextTrunk::ConvNextTrunk(torch::nn::Module& owner, const ConvNextSize& size,
                             const ModelOptions& options, int64_t channels)
    : drop_path_(*options.drop_path), checkpointing_(options.checkpointing) {
  torch::nn::Module& stem = add_group(owner, "stem");
  stages_[0].downsample = add_layer(stem, "0", {size.width, channels, 4, 4});
  stages_[0].norm = add_norm_layer(stem, "1", size.width);
  torch::nn::Module& stages = add_group(owner, "stages");
  for (int index = 0; index < std::ssize(stages_); ++index) {
    Stage& stage = stages_[index];
    torch::nn::Module& group = add_group(stages, std::to_string(index));
    const int64_t width = size.width << index;
    if (index > 0) {
      torch::nn::Module& downsample = add_group(group, "downsample");
      stage.norm = add_norm_layer(downsample, "0", width / 2);
      stage.downsample = add_layer(downsample, "1", {width, width / 2, 2, 2});
    }
    torch::nn::Module& blocks = add_group(group, "blocks");
    for (int block = 0; block < (index == 2 ? size.third_stage_blocks : 3);
         ++block, ++block_count_) {
      stage.blocks.emplace_back(add_group(blocks, std::to_string(block)), width);
    }
  }
}

Features ConvNextTrunk::run_block(const Block& block, const Features& input,
                                  const at::Tensor& keep) const {
  const auto run = [block, keep](const Features& features) {
    return add_branch(features.skip, block(features.main, keep));
  };
  return checkpointing_ ? checkpointed(run, input, block.parameters) : run(input);
}

std::vector<at::Tensor> ConvNextTrunk::operator()(const at::Tensor& images, bool training) const {
  const DropPaths paths(training ? drop_path_ : 0, block_count_, 1, images.size(0),
                        stages_[0].norm.weight.options());
  std::vector<at::Tensor> results;
  int64_t depth = 0;
  for (size_t index = 0; index < stages_.size(); ++index) {
    const Stage& stage = stages_[index];
    const at::Tensor source = index == 0 ? images : results.back().permute({0, 3, 1, 2});
    Branch first{embed_patches(source, stage.downsample.weight), stage.downsample.bias};
    if (index == 0) first = {bias_layer_norm(first.values, first.bias, stage.norm)};
    Features features = add_branch({}, first);
    for (const Block& block : stage.blocks)
      features = run_block(block, features, paths.keep(depth++));
    const bool is_last = index + 1 == stages_.size();
    results.push_back(is_last ? features.main
                              : bias_layer_norm(features.main, {}, stages_[index + 1].norm));
  }
  return results;
}

ModelEntry ConvNextTrunk::entry() {
  return {.blocks = R"(stages\.\d\.(blocks\.\d+|downsample)\.)",
          .drop_path = 0.1,
          .has_checkpointing = true,
          .is_recent = true};
}

void add_convnexts(ModelTable& models) {
  for (const ConvNextSize& size : kConvNextSizes) {
    ModelEntry& entry = models[size.name] = ConvNextTrunk::entry();
    entry.kind = ModelKind::classification;
    entry.make = [size](const ModelOptions& options, const ModelShape& shape) {
      return with_layout(options, std::make_shared<ConvNext>(size, options, shape));
    };
    const auto scale = [](int block) { return c10::str("stages.2.blocks.", block, ".gamma"); };
    entry.signature = {{scale(size.third_stage_blocks - 1), 4 * size.width},
                       {scale(size.third_stage_blocks), 0}};
    entry.has_independent_samples = true;
  }
}

}  // namespace ferry
