// Tan and Le, "EfficientNet", 2019, as torchvision lays it out.
#include <ATen/ops/dropout.h>
#include <ATen/ops/empty.h>

#include <array>
#include <cmath>
#include <optional>
#include <vector>

#include <ferry/models/detail/builtin.h>
#include <ferry/models/detail/parts.h>

namespace ferry {
namespace {

struct Scaling {
  double width;
  double depth;
  double dropout;
};
constexpr std::array<Scaling, 4> scalings{
    {{1.0, 1.0, 0.2}, {1.0, 1.1, 0.2}, {1.1, 1.2, 0.3}, {1.2, 1.4, 0.3}}};

struct Stage {
  int64_t expansion;
  int64_t kernel;
  int64_t stride;
  int64_t width;
  int blocks;
};
constexpr std::array<Stage, 7> b0_stages{{{1, 3, 1, 16, 1},
                                          {6, 3, 2, 24, 2},
                                          {6, 5, 2, 40, 2},
                                          {6, 3, 2, 80, 3},
                                          {6, 5, 1, 112, 3},
                                          {6, 5, 2, 192, 4},
                                          {6, 3, 1, 320, 1}}};

// The chance that a block is skipped rises towards `model.drop_path` with its depth.
constexpr double usual_skip_chance = 0.2;

int64_t scaled_width(int64_t width, const Scaling& scaling) {
  return rounded_width(static_cast<double>(width) * scaling.width);
}

int scaled_blocks(const Stage& stage, const Scaling& scaling) {
  return static_cast<int>(std::ceil(stage.blocks * scaling.depth));
}

// Adds `owner`'s next numbered child.
torch::nn::Module& append_group(torch::nn::Module& owner) {
  return add_group(owner, std::to_string(owner.children().size()));
}

ConvNorm append_conv_norm(torch::nn::Module& owner, bool tensorflow, ConvOptions options) {
  options.like_tensorflow = tensorflow;
  return {append_group(owner), "0", "1", options};
}

class MobileBlock {
 public:
  MobileBlock(torch::nn::Module& owner, int64_t in, const Stage& stage, double skip_chance,
              bool tensorflow)
      : residual_(stage.stride == 1 && in == stage.width), skip_chance_(skip_chance) {
    const int64_t wide = in * stage.expansion;
    const int64_t squeezed = in / 4;
    if (wide != in)
      widen_.push_back(append_conv_norm(owner, tensorflow, {.in = in, .out = wide, .kernel = 1}));
    widen_.push_back(append_conv_norm(
        owner, tensorflow,
        {.in = wide, .out = wide, .kernel = stage.kernel, .stride = stage.stride, .groups = wide}));
    torch::nn::Module& gate = append_group(owner);
    reduce_ = add_gate_layer(gate, "fc1", wide, squeezed);
    expand_ = add_gate_layer(gate, "fc2", squeezed, wide);
    project_ = append_conv_norm(owner, tensorflow, {.in = wide, .out = stage.width, .kernel = 1});
  }

  Features operator()(const Features& input, bool training) const {
    at::Tensor branch = input.main;
    for (const ConvNorm& layer : widen_)
      branch = layer(branch, {.activation = Activation::silu}).main;
    branch = squeeze_excite(branch, reduce_->state(), expand_->state());
    if (!residual_) return (*project_)(branch);
    if (!training) return (*project_)(branch, {.residual = input.skip});

    branch = (*project_)(branch).main;
    const double survival = 1 - skip_chance_;
    const at::Tensor kept =
        at::empty({branch.size(0), 1, 1, 1}, branch.options()).bernoulli_(survival);
    const at::Tensor sum = input.skip.addcmul(branch, kept.div_(survival));
    return {sum, sum};
  }

 private:
  bool residual_;
  double skip_chance_;
  std::vector<ConvNorm> widen_;
  std::shared_ptr<Conv> reduce_;
  std::shared_ptr<Conv> expand_;
  std::optional<ConvNorm> project_;
};

class EfficientNet : public torch::nn::Module {
 public:
  EfficientNet(const Scaling& scaling, const ModelShape& shape, double drop_path, bool tensorflow)
      : dropout_(scaling.dropout) {
    torch::nn::Module& features = add_group(*this, "features");
    int64_t width = scaled_width(32, scaling);
    stem_ =
        append_conv_norm(features, tensorflow, {.in = shape.channels, .out = width, .stride = 2});

    int block_count = 0;
    for (const Stage& stage : b0_stages) block_count += scaled_blocks(stage, scaling);
    for (Stage stage : b0_stages) {
      torch::nn::Module& group = append_group(features);
      stage.width = scaled_width(stage.width, scaling);
      for (int block = 0; block < scaled_blocks(stage, scaling); ++block) {
        const double chance = drop_path * static_cast<double>(blocks_.size()) / block_count;
        blocks_.emplace_back(add_group(append_group(group), "block"), width, stage, chance,
                             tensorflow);
        width = stage.width;
        stage.stride = 1;
      }
    }

    head_ = append_conv_norm(features, tensorflow, {.in = width, .out = 4 * width, .kernel = 1});
    classifier_ = add_group(*this, "classifier")
                      .register_module("1", std::make_shared<Linear>(4 * width, shape.classes));
    const c10::NoGradGuard no_grad;
    const double bound = 1 / std::sqrt(shape.classes);
    classifier_->weight.uniform_(-bound, bound);
    classifier_->bias.zero_();
  }

  at::Tensor forward(const at::Tensor& images) const {
    Features features = (*stem_)(images, {.activation = Activation::silu});
    for (const MobileBlock& block : blocks_) features = block(features, is_training());
    features = (*head_)(features.main, {.activation = Activation::silu});
    return classifier_->forward(
        at::dropout(global_average_pool(features.main), dropout_, is_training()));
  }

 private:
  double dropout_;
  std::optional<ConvNorm> stem_;
  std::vector<MobileBlock> blocks_;
  std::optional<ConvNorm> head_;
  std::shared_ptr<Linear> classifier_;
};

}  // namespace

void add_efficientnets(ModelTable& models) {
  for (const int variant : {0, 1, 2, 3}) {
    const auto maker = [variant](bool tensorflow) {
      return [=](const ModelOptions& options, const ModelShape& shape) {
        return with_layout(options, std::make_shared<EfficientNet>(scalings.at(variant), shape,
                                                                   *options.drop_path, tensorflow));
      };
    };
    const Scaling& scaling = scalings.at(variant);
    const int blocks = scaled_blocks(b0_stages.back(), scaling);
    const auto projection = [](int block) {
      return "features.7." + std::to_string(block) + ".block.3.0.weight";
    };
    const std::string name = "efficientnet_b" + std::to_string(variant);
    models[name] = {
        .kind = ModelKind::classification,
        .make = maker(false),
        .signature = {{projection(blocks - 1), scaled_width(b0_stages.back().width, scaling)},
                      {projection(blocks), 0}},
        .blocks = R"(features\.\d+\.\d+\.block\.)",
        .drop_path = usual_skip_chance};
    // Its tensors look the same, so only a model card can tell it apart.
    ModelEntry& ported = models["tf_" + name] = models[name];
    ported.make = maker(true);
    ported.signature.clear();
    ported.is_recent = true;
  }
}

}  // namespace ferry
