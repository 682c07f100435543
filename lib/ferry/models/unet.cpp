// After Ronneberger et al., "U-Net", 2015, with BatchNorm, padding and nearest-neighbour
// upsampling. Every halving rounds up, so an image may have any size.
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/max_pool2d.h>

#include <optional>
#include <vector>

#include <ferry/models/detail/builtin.h>
#include <ferry/models/detail/convnext_trunk.h>
#include <ferry/models/detail/resnet_trunk.h>
#include <ferry/ops/pool.h>

namespace ferry {
namespace {

class DoubleConv {
 public:
  DoubleConv(torch::nn::Module& owner, int64_t in, int64_t out)
      : first_(owner, "conv1", "bn1", {.in = in, .out = out}),
        second_(owner, "conv2", "bn2", {.in = out, .out = out}) {}

  Features operator()(const at::Tensor& input) const {
    const Epilogue relu{.activation = Activation::relu};
    return second_(first_(input, relu).main, relu);
  }

 private:
  ConvNorm first_;
  ConvNorm second_;
};

class Decoder {
 public:
  // `levels` holds the encoder's widths, from the full resolution down.
  Decoder(torch::nn::Module& owner, const std::vector<int64_t>& levels, int64_t classes) {
    torch::nn::Module& group = add_group(owner, "decoder");
    int64_t in = levels.back();
    int64_t out = 256;
    for (auto skip = levels.rbegin() + 1; skip != levels.rend(); ++skip, in = out, out /= 2) {
      steps_.emplace_back(add_group(group, std::to_string(steps_.size())), in + *skip, out);
    }
    head_ = add_scoring_layer(owner, "head", in, classes);
  }

  at::Tensor operator()(const std::vector<Features>& levels) const {
    auto level = levels.rbegin();
    at::Tensor features = level->main;
    for (const DoubleConv& step : steps_)
      features = step(upsample_concat(features, (++level)->skip)).main;
    return head_->forward(features);
  }

 private:
  std::vector<DoubleConv> steps_;
  std::shared_ptr<Conv> head_;
};

class PlainUNet : public torch::nn::Module {
 public:
  explicit PlainUNet(const ModelShape& shape) {
    const std::vector<int64_t> widths{32, 64, 128, 256, 512};
    torch::nn::Module& group = add_group(*this, "encoder");
    int64_t in = shape.channels;
    for (const int64_t width : widths) {
      encoder_.emplace_back(add_group(group, std::to_string(encoder_.size())), in, width);
      in = width;
    }
    decoder_.emplace(*this, widths, shape.classes);
  }

  at::Tensor forward(const at::Tensor& images) const {
    std::vector<Features> levels;
    levels.reserve(encoder_.size());
    for (const DoubleConv& level : encoder_) {
      levels.push_back(level(levels.empty() ? images : max_pool_2x2(levels.back().main)));
    }
    return (*decoder_)(levels);
  }

 private:
  std::vector<DoubleConv> encoder_;
  std::optional<Decoder> decoder_;
};

// The encoder keeps the keys of the classifier, whose weights therefore load as they are.
class ResNetUNet : public torch::nn::Module {
 public:
  ResNetUNet(int depth, const ModelShape& shape)
      : trunk_(*this, depth, Stem::standard, shape.channels),
        detail_(add_group(*this, "detail"), "conv", "bn",
                {.in = shape.channels, .out = detail_width}),
        decoder_(*this,
                 {detail_width, 64, trunk_.stage_width(0), trunk_.stage_width(1),
                  trunk_.stage_width(2), trunk_.stage_width(3)},
                 shape.classes) {}

  at::Tensor forward(const at::Tensor& images) const {
    std::vector<Features> levels{detail_(images, {.activation = Activation::relu}),
                                 trunk_.stem(images, /*max_pool=*/false)};
    at::Tensor features = at::max_pool2d(levels.back().main, 3, 2, 1);
    for (int stage = 0; stage < ResNetTrunk::stage_count; ++stage) {
      levels.push_back(trunk_.stage(stage, {features, features}));
      features = levels.back().main;
    }
    return decoder_(levels);
  }

 private:
  static constexpr int64_t detail_width = 16;

  ResNetTrunk trunk_;
  // The trunk has nothing at full resolution.
  ConvNorm detail_;
  Decoder decoder_;
};

class ConvNextUNet : public torch::nn::Module {
 public:
  ConvNextUNet(const ConvNextSize& size, const ModelOptions& options, const ModelShape& shape)
      : trunk_(*this, size, options, shape.channels),
        neck_(add_norm_layer(*this, "neck", 8 * size.width)),
        full_(add_group(*this, "detail"), "conv", "bn", {.in = shape.channels, .out = 16}),
        half_(add_group(*this, "half_detail"), "conv", "bn", {.in = 16, .out = 32, .stride = 2}),
        decoder_(*this, {16, 32, size.width, 2 * size.width, 4 * size.width, 8 * size.width},
                 shape.classes) {}

  at::Tensor forward(const at::Tensor& given) const {
    // The trunk's halvings round down, and would lose the last rows and columns.
    const int64_t below = -given.size(2) & (ConvNextTrunk::stride - 1);
    const int64_t right = -given.size(3) & (ConvNextTrunk::stride - 1);
    const at::Tensor images =
        below + right > 0 ? at::constant_pad_nd(given, {0, right, 0, below}) : given;
    const Epilogue relu{.activation = Activation::relu};
    std::vector<Features> levels{full_(images, relu)};
    levels.push_back(half_(levels.back().main, relu));
    std::vector<at::Tensor> stages = trunk_(images, is_training());
    stages.back() = bias_layer_norm(stages.back(), {}, neck_);
    for (const at::Tensor& stage : stages) {
      const at::Tensor level = stage.permute({0, 3, 1, 2});
      levels.push_back({level, level});
    }
    const at::Tensor scores = decoder_(levels);
    return below + right > 0 ? scores.narrow(2, 0, given.size(2)).narrow(3, 0, given.size(3))
                             : scores;
  }

 private:
  ConvNextTrunk trunk_;
  LayerNormalization neck_;
  // The trunk begins at a quarter of the resolution.
  ConvNorm full_;
  ConvNorm half_;
  Decoder decoder_;
};

}  // namespace

void add_unets(ModelTable& models) {
  models["unet"] = {ModelKind::segmentation, make_from_shape<PlainUNet>};
  for (const int depth : {18, 34, 50}) {
    const auto make = [depth](const ModelOptions& options, const ModelShape& shape) {
      return with_layout(options, std::make_shared<ResNetUNet>(depth, shape));
    };
    models["unet_resnet" + std::to_string(depth)] = {
        .kind = ModelKind::segmentation, .make = make, .blocks = ResNetTrunk::blocks};
  }
  for (const ConvNextSize& size : kConvNextSizes) {
    ModelEntry& entry = models[std::string("unet_") + size.name] = ConvNextTrunk::entry();
    entry.kind = ModelKind::segmentation;
    entry.make = [size](const ModelOptions& options, const ModelShape& shape) {
      return with_layout(options, std::make_shared<ConvNextUNet>(size, options, shape));
    };
  }
}

}  // namespace ferry
