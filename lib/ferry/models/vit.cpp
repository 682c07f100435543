// Dosovitskiy et al., "An Image is Worth 16x16 Words", 2021, and the variants of Oquab et al.,
// "DINOv2", 2023, as timm lays them out.
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/linear.h>

#include <ferry/base/error.h>
#include <ferry/models/detail/builtin.h>
#include <ferry/models/detail/token_parts.h>
#include <ferry/ops/checkpointing.h>

namespace ferry {
namespace {

constexpr int64_t kVitDepth = 12;
constexpr int64_t kVitHeadWidth = 64;

struct VitSize {
  int64_t width;
  int64_t patch;
  bool has_layer_scale = false;
  int64_t registers = 0;
};

class VitBlock {
 public:
  VitBlock(torch::nn::Module& owner, const VitSize& size) : module_(&owner) {
    const int64_t width = size.width;
    const auto add_scale = [&](const char* name) {
      if (!size.has_layer_scale) return at::Tensor();
      return add_group(owner, name).register_parameter("gamma", at::full(width, 1e-5));
    };
    first_norm = add_norm_layer(owner, "norm1", width);
    torch::nn::Module& attention = add_group(owner, "attn");
    qkv_ = add_layer(attention, "qkv", {3 * width, width});
    projection_ = add_layer(attention, "proj", {width, width});
    attention_scale_ = add_scale("ls1");
    second_norm_ = add_norm_layer(owner, "norm2", width);
    mlp_ = Mlp(add_group(owner, "mlp"), width);
    mlp_scale_ = add_scale("ls2");
  }

  // A LayerNorm is fused with the sum before it. So the input has been through `first_norm`, and
  // the result has been through `next_norm`.
  Features operator()(const Features& input, const LayerNormalization& next_norm,
                      const DropPaths& paths, int64_t index) const {
    at::Tensor stream = input.skip;
    at::Tensor attended = self_attention(linear_layer(input.main, qkv_.weight, qkv_.bias),
                                         stream.size(2) / kVitHeadWidth);
    // The classifier reads only the class token, which no other token reaches from here on.
    if (index == kVitDepth - 1) {
      stream = stream.narrow(1, 0, 1);
      attended = attended.narrow(1, 0, 1);
    }
    const Features middle =
        add_layer_norm(stream,
                       {linear_layer(attended, projection_.weight), projection_.bias,
                        attention_scale_, paths.keep(index, 0)},
                       second_norm_);
    return add_layer_norm(middle.skip, mlp_(middle.main, mlp_scale_, paths.keep(index, 1)),
                          next_norm);
  }

  std::vector<at::Tensor> parameters() const { return module_->parameters(); }

  LayerNormalization first_norm;

 private:
  const torch::nn::Module* module_;
  WeightAndBias qkv_;
  WeightAndBias projection_;
  at::Tensor attention_scale_;
  LayerNormalization second_norm_;
  Mlp mlp_;
  at::Tensor mlp_scale_;
};

class VisionTransformer : public torch::nn::Module {
 public:
  VisionTransformer(const VitSize& size, const ModelOptions& options, const ModelShape& shape)
      : rows_(shape.height / size.patch),
        columns_(shape.width / size.patch),
        drop_path_(*options.drop_path),
        checkpointing_(options.checkpointing) {
    if (rows_ * columns_ == 0) {
      throw InputError(c10::str(options.name, " needs images of at least ", size.patch, " pixels"),
                       "set data.image_size=224");
    }
    const auto add_tokens = [&](const char* name, int64_t count) {
      return register_parameter(name, at::empty({1, count, size.width}).normal_(0, 1e-6));
    };
    class_token_ = add_tokens("cls_token", 1);
    if (size.registers > 0) registers_ = add_tokens("reg_token", size.registers);
    // With registers, only the patches have positions.
    const int64_t positions = rows_ * columns_ + (size.registers > 0 ? 0 : 1);
    positions_ = register_parameter("pos_embed", small_normal({1, positions, size.width}));
    patches_ = add_group(*this, "patch_embed")
                   .register_module("proj",
                                    std::make_shared<Conv>(ConvOptions{.in = shape.channels,
                                                                       .out = size.width,
                                                                       .kernel = size.patch,
                                                                       .bias = true,
                                                                       .init = ConvInit::uniform}));
    torch::nn::Module& group = add_group(*this, "blocks");
    blocks_.reserve(kVitDepth);
    for (int index = 0; index < kVitDepth; ++index) {
      blocks_.emplace_back(add_group(group, std::to_string(index)), size);
    }
    norm_ = add_norm_layer(*this, "norm", size.width);
    head_ = add_layer(*this, "head", {shape.classes, size.width});
  }

  at::Tensor forward(const at::Tensor& images) const {
    const DropPaths paths(is_training() ? drop_path_ : 0, kVitDepth, 2, images.size(0),
                          positions_.options());
    Features features = embed(images);
    for (int index = 0; index < kVitDepth; ++index) {
      const LayerNormalization& next =
          index + 1 < kVitDepth ? blocks_[index + 1].first_norm : norm_;
      // After the last attention, the patches no longer reach the result.
      if (index + 1 == kVitDepth)
        features.main = note_feature_map(features.main, 2, rows_, columns_);
      const auto run = [block = blocks_[index], next, paths, index](const Features& input) {
        return block(input, next, paths, index);
      };
      if (!checkpointing_ || !is_training()) {
        features = run(features);
        continue;
      }
      std::vector<at::Tensor> parameters = blocks_[index].parameters();
      parameters.insert(parameters.end(), {next.weight, next.bias});
      features = checkpointed(run, features, parameters);
    }
    return at::linear(features.main.flatten(1), head_.weight, head_.bias);
  }

 private:
  Features embed(const at::Tensor& images) const {
    const Convolution& conv = patches_->state();
    const at::Tensor patches = embed_patches(images, conv.weight);
    if (patches.size(1) != rows_ || patches.size(2) != columns_) {
      throw InputError(
          c10::str("this ViT was made for ", rows_, " x ", columns_,
                   " patches, and the images have ", patches.size(1), " x ", patches.size(2)),
          "keep the image size that it was made for");
    }
    // The table holds all that is the same for every image.
    const int64_t count = rows_ * columns_;
    const at::Tensor table =
        at::cat({registers_.defined() ? at::cat({class_token_, registers_}, 1)
                                      : class_token_.add(positions_.narrow(1, 0, 1)),
                 positions_.narrow(1, -count, count).add(conv.bias)},
                1);
    const at::Tensor tokens =
        at::constant_pad_nd(patches.flatten(1, 2), {0, 0, table.size(1) - count, 0});
    return add_layer_norm(table, {tokens}, blocks_.front().first_norm);
  }

  int64_t rows_;
  int64_t columns_;
  double drop_path_;
  bool checkpointing_;
  at::Tensor class_token_;
  at::Tensor registers_;
  at::Tensor positions_;
  std::shared_ptr<Conv> patches_;
  std::vector<VitBlock> blocks_;
  LayerNormalization norm_;
  WeightAndBias head_;
};

ModelEntry vit_entry(const VitSize& size) {
  const auto make = [size](const ModelOptions& options, const ModelShape& shape) {
    return with_layout(options, std::make_shared<VisionTransformer>(size, options, shape));
  };
  ModelEntry entry{.kind = ModelKind::classification,
                   .make = make,
                   .signature = {{"blocks.11.attn.proj.weight", size.width},
                                 {"blocks.12.attn.proj.weight", 0},
                                 {"blocks.0.ls1.gamma", size.has_layer_scale ? size.width : 0},
                                 {"reg_token", size.registers > 0 ? 1 : 0}},
                   .blocks = R"(blocks\.\d+\.)",
                   .embeddings = {"cls_token", "pos_embed"},
                   .drop_path = 0.1,
                   .has_checkpointing = true,
                   .has_independent_samples = true,
                   .is_recent = true};
  if (size.registers > 0) entry.embeddings.emplace_back("reg_token");
  if (!size.has_layer_scale) entry.usual_normalization = 0.5;
  return entry;
}

}  // namespace

void add_vision_transformers(ModelTable& models) {
  for (const auto& [size, width] : {std::pair{"tiny", 192}, {"small", 384}, {"base", 768}}) {
    const std::string name = std::string("vit_") + size;
    models[name + "_patch16_224"] = vit_entry({width, 16});
    if (name == "vit_tiny") continue;
    models[name + "_patch14_dinov2"] = vit_entry({width, 14, true});
    models[name + "_patch14_reg4_dinov2"] = vit_entry({width, 14, true, 4});
  }
}

}  // namespace ferry
