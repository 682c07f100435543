// Howard et al., "Searching for MobileNetV3", 2019, as timm lays it out.
#include <ATen/ops/hardswish.h>
#include <ATen/ops/linear.h>

#include <optional>
#include <vector>

#include <ferry/models/detail/builtin.h>
#include <ferry/models/detail/parts.h>

namespace ferry {
namespace {

struct BlockRow {
  int stage;
  int64_t kernel;
  int64_t stride;
  int64_t wide;
  int64_t out;
  bool has_gate;
};

struct MobileNetSize {
  std::vector<BlockRow> rows;
  // The stages before this one use ReLU.
  int first_hardswish_stage;
  int64_t head_width;

  int last_stage() const { return rows.back().stage + 1; }
  int64_t last_width() const { return 6 * rows.back().out; }
};

// clang-format off
MobileNetSize large_mobilenet() {
  return {{{0, 3, 1, 16, 16, false},
           {1, 3, 2, 64, 24, false}, {1, 3, 1, 72, 24, false},
           {2, 5, 2, 72, 40, true}, {2, 5, 1, 120, 40, true}, {2, 5, 1, 120, 40, true},
           {3, 3, 2, 240, 80, false}, {3, 3, 1, 200, 80, false}, {3, 3, 1, 184, 80, false},
           {3, 3, 1, 184, 80, false},
           {4, 3, 1, 480, 112, true}, {4, 3, 1, 672, 112, true},
           {5, 5, 2, 672, 160, true}, {5, 5, 1, 960, 160, true}, {5, 5, 1, 960, 160, true}},
          3, 1280};
}

MobileNetSize small_mobilenet() {
  return {{{0, 3, 2, 16, 16, true},
           {1, 3, 2, 72, 24, false}, {1, 3, 1, 88, 24, false},
           {2, 5, 2, 96, 40, true}, {2, 5, 1, 240, 40, true}, {2, 5, 1, 240, 40, true},
           {3, 5, 1, 120, 48, true}, {3, 5, 1, 144, 48, true},
           {4, 5, 2, 288, 96, true}, {4, 5, 1, 576, 96, true}, {4, 5, 1, 576, 96, true}},
          2, 1024};
}
// clang-format on

class InvertedResidual {
 public:
  InvertedResidual(torch::nn::Module& owner, int64_t in, const BlockRow& row, Activation activation)
      : has_residual_(row.stride == 1 && in == row.out), activation_(activation) {
    const bool widens = row.wide != in;
    if (widens) widen_.emplace_back(owner, "conv_pw", "bn1", ConvOptions{in, row.wide, 1});
    widen_.emplace_back(owner, "conv_dw", widens ? "bn2" : "bn1",
                        ConvOptions{row.wide, row.wide, row.kernel, row.stride, 1, row.wide});
    if (row.has_gate) {
      torch::nn::Module& gate = add_group(owner, "se");
      const int64_t narrow = rounded_width(static_cast<double>(row.wide) / 4);
      reduce_ = add_gate_layer(gate, "conv_reduce", row.wide, narrow);
      expand_ = add_gate_layer(gate, "conv_expand", narrow, row.wide);
    }
    project_.emplace(owner, widens ? "conv_pwl" : "conv_pw", widens ? "bn3" : "bn2",
                     ConvOptions{row.wide, row.out, 1});
  }

  Features operator()(const Features& input) const {
    at::Tensor branch = input.main;
    for (const ConvNorm& layer : widen_) branch = layer(branch, {.activation = activation_}).main;
    if (reduce_) branch = hard_squeeze_excite(branch, reduce_->state(), expand_->state());
    return (*project_)(branch, {.residual = has_residual_ ? input.skip : at::Tensor()});
  }

 private:
  bool has_residual_;
  Activation activation_;
  std::vector<ConvNorm> widen_;
  std::shared_ptr<Conv> reduce_;
  std::shared_ptr<Conv> expand_;
  std::optional<ConvNorm> project_;
};

class MobileNet : public torch::nn::Module {
 public:
  MobileNet(const MobileNetSize& size, const ModelShape& shape)
      : stem_(*this, "conv_stem", "bn1", {.in = shape.channels, .out = stem_width, .stride = 2}) {
    torch::nn::Module& stages = add_group(*this, "blocks");
    const auto append_block = [&](int stage) -> torch::nn::Module& {
      if (std::ssize(stages.children()) == stage) add_group(stages, std::to_string(stage));
      torch::nn::Module& group = *stages.children().back();
      return add_group(group, std::to_string(group.children().size()));
    };
    int64_t width = stem_width;
    for (const BlockRow& row : size.rows) {
      const bool is_early = row.stage < size.first_hardswish_stage;
      blocks_.emplace_back(append_block(row.stage), width, row,
                           is_early ? Activation::relu : Activation::hardswish);
      width = row.out;
    }
    last_.emplace(append_block(size.last_stage()), "conv", "bn1",
                  ConvOptions{width, size.last_width(), 1});
    hidden_ = add_gate_layer(*this, "conv_head", size.last_width(), size.head_width);
    classifier_ =
        register_module("classifier", std::make_shared<Linear>(size.head_width, shape.classes));
  }

  at::Tensor forward(const at::Tensor& images) const {
    const Epilogue hardswish{.activation = Activation::hardswish};
    Features features = stem_(images, hardswish);
    for (const InvertedResidual& block : blocks_) features = block(features);
    const at::Tensor pooled = global_average_pool((*last_)(features.main, hardswish).main);
    const Convolution& hidden = hidden_->state();
    return classifier_->forward(
        at::hardswish(at::linear(pooled, hidden.weight.flatten(1), hidden.bias)));
  }

 private:
  static constexpr int64_t stem_width = 16;

  ConvNorm stem_;
  std::vector<InvertedResidual> blocks_;
  std::optional<ConvNorm> last_;
  std::shared_ptr<Conv> hidden_;
  std::shared_ptr<Linear> classifier_;
};

ModelEntry mobilenet_entry(const MobileNetSize& size) {
  const auto make = [size](const ModelOptions& options, const ModelShape& shape) {
    return with_layout(options, std::make_shared<MobileNet>(size, shape));
  };
  return {
      .kind = ModelKind::classification,
      .make = make,
      .signature = {{c10::str("blocks.", size.last_stage(), ".0.conv.weight"), size.last_width()},
                    {"conv_head.bias", size.head_width}},
      .blocks = R"(blocks\.\d\.\d\.)",
      .is_recent = true};
}

}  // namespace

void add_mobilenets(ModelTable& models) {
  models["mobilenetv3_large_100"] = mobilenet_entry(large_mobilenet());
  models["mobilenetv3_small_100"] = mobilenet_entry(small_mobilenet());
}

}  // namespace ferry
