#include <ferry/weights/detail/key_styles.h>

#include <ATen/ops/cat.h>
#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <ranges>

#include <ferry/base/text.h>
#include <ferry/tensor/state.h>

namespace ferry::detail {
namespace {

// Replaces the start of a name. In `from`, # stands for a number. In `to`, # is the next of those
// numbers, and + is that number plus one. An empty `to` drops the tensor.
struct Rule {
  std::string_view from;
  std::string_view to;
};

struct KeyStyle {
  // The end of a name that only this style has. What comes before it is the model's prefix.
  std::string_view mark;
  // The first that fits applies.
  std::vector<Rule> rules;
  // Does what no renaming can.
  void (*finish)(RawTensors&) = nullptr;
};

void join_queries_keys_and_values(RawTensors& tensors) {
  for (int block = 0; tensors.contains(fmt::format("blocks.{}.norm1.weight", block)); ++block) {
    for (const char* kind : {"weight", "bias"}) {
      const auto name = [&](const char* part) {
        return fmt::format("blocks.{}.attn.{}.{}", block, part, kind);
      };
      const std::array names{name("query"), name("key"), name("value")};
      const auto is_like_first = [&](const std::string& one) {
        return tensors.contains(one) && !tensors.at(one).shape.empty() &&
               tensors.at(one).shape == tensors.at(names[0]).shape;
      };
      if (!std::ranges::all_of(names, is_like_first)) continue;
      const auto take = [&](int part) { return tensor_of(tensors.extract(names[part]).mapped()); };
      tensors.merge(snapshot({{name("qkv"), at::cat({take(0), take(1), take(2)})}}));
    }
  }
}

// transformers numbers an EfficientNet's blocks straight through. A stage ends where their width
// changes, and the layers of a block that does not widen are numbered one lower.
void group_blocks_into_stages(RawTensors& tensors) {
  int stage = 0;
  int place = 0;
  int64_t width = 0;
  for (int block = 0;; ++block, ++place) {
    const std::string from = fmt::format("flat.{}.", block);
    const auto projection = tensors.find(from + "3.0.weight");
    if (projection == tensors.end() || projection->second.shape.empty()) return;
    if (std::exchange(width, projection->second.shape[0]) != width) ++stage, place = 0;
    const int skipped = tensors.contains(from + "0.0.weight") ? 0 : 1;
    for (const auto& [name, tensor] : under_prefix(tensors, from)) {
      tensors.erase(from + name);
      tensors[fmt::format("features.{}.{}.block.{}{}", stage, place, name[0] - '0' - skipped,
                          name.substr(1))] = tensor;
    }
  }
}

const std::vector<KeyStyle> kKeyStyles{
    // transformers' ViT and DINOv2.
    {"embeddings.patch_embeddings.projection.weight",
     {{"embeddings.cls_token", "cls_token"},
      {"embeddings.register_tokens", "reg_token"},
      {"embeddings.position_embeddings", "pos_embed"},
      {"embeddings.patch_embeddings.projection", "patch_embed.proj"},
      {"embeddings.mask_token", ""},
      {"encoder.layer.#.attention.attention", "blocks.#.attn"},
      {"encoder.layer.#.attention.output.dense", "blocks.#.attn.proj"},
      {"encoder.layer.#.layernorm_before", "blocks.#.norm1"},
      {"encoder.layer.#.layernorm_after", "blocks.#.norm2"},
      {"encoder.layer.#.intermediate.dense", "blocks.#.mlp.fc1"},
      {"encoder.layer.#.output.dense", "blocks.#.mlp.fc2"},
      {"encoder.layer.#.layer_scale1.lambda1", "blocks.#.ls1.gamma"},
      {"encoder.layer.#.layer_scale2.lambda1", "blocks.#.ls2.gamma"},
      {"encoder.layer.#", "blocks.#"},
      {"layernorm", "norm"},
      {"pooler", ""},
      {"classifier", "head"}},
     [](RawTensors& tensors) {
       join_queries_keys_and_values(tensors);
       // transformers' classifier for DINOv2 also reads the patches, so it has no place here.
       if (!tensors.contains("blocks.0.ls1.gamma")) return;
       for (const char* name : {"head.weight", "head.bias"}) tensors.erase(name);
     }},
    // DINOv2 as its authors saved it.
    {"mask_token", {{"mask_token", ""}, {"register_tokens", "reg_token"}}},
    // transformers' ConvNeXt.
    {"embeddings.patch_embeddings.weight",
     {{"embeddings.patch_embeddings", "stem.0"},
      {"embeddings.layernorm", "stem.1"},
      {"encoder.stages.#.downsampling_layer", "stages.#.downsample"},
      {"encoder.stages.#.layers.#.layer_scale_parameter", "stages.#.blocks.#.gamma"},
      {"encoder.stages.#.layers.#.dwconv", "stages.#.blocks.#.conv_dw"},
      {"encoder.stages.#.layers.#.layernorm", "stages.#.blocks.#.norm"},
      {"encoder.stages.#.layers.#.pwconv1", "stages.#.blocks.#.mlp.fc1"},
      {"encoder.stages.#.layers.#.pwconv2", "stages.#.blocks.#.mlp.fc2"},
      {"layernorm", "head.norm"},
      {"classifier", "head.fc"}}},
    // transformers' EfficientNet.
    {"encoder.top_conv.weight",
     {{"embeddings.convolution", "features.0.0"},
      {"embeddings.batchnorm", "features.0.1"},
      {"encoder.blocks.#.expansion.expand_conv", "flat.#.0.0"},
      {"encoder.blocks.#.expansion.expand_bn", "flat.#.0.1"},
      {"encoder.blocks.#.depthwise_conv.depthwise_conv", "flat.#.1.0"},
      {"encoder.blocks.#.depthwise_conv.depthwise_norm", "flat.#.1.1"},
      {"encoder.blocks.#.squeeze_excite.reduce", "flat.#.2.fc1"},
      {"encoder.blocks.#.squeeze_excite.expand", "flat.#.2.fc2"},
      {"encoder.blocks.#.projection.project_conv", "flat.#.3.0"},
      {"encoder.blocks.#.projection.project_bn", "flat.#.3.1"},
      {"encoder.top_conv", "features.8.0"},
      {"encoder.top_bn", "features.8.1"},
      {"classifier", "classifier.1"}},
     group_blocks_into_stages},
    // timm's EfficientNet.
    {"blocks.6.0.conv_pwl.weight",
     {{"conv_stem", "features.0.0"},
      {"bn1", "features.0.1"},
      {"blocks.0.#.conv_dw", "features.1.#.block.0.0"},
      {"blocks.0.#.bn1", "features.1.#.block.0.1"},
      {"blocks.0.#.se.conv_reduce", "features.1.#.block.1.fc1"},
      {"blocks.0.#.se.conv_expand", "features.1.#.block.1.fc2"},
      {"blocks.0.#.conv_pw", "features.1.#.block.2.0"},
      {"blocks.0.#.bn2", "features.1.#.block.2.1"},
      {"blocks.#.#.conv_pw", "features.+.#.block.0.0"},
      {"blocks.#.#.bn1", "features.+.#.block.0.1"},
      {"blocks.#.#.conv_dw", "features.+.#.block.1.0"},
      {"blocks.#.#.bn2", "features.+.#.block.1.1"},
      {"blocks.#.#.se.conv_reduce", "features.+.#.block.2.fc1"},
      {"blocks.#.#.se.conv_expand", "features.+.#.block.2.fc2"},
      {"blocks.#.#.conv_pwl", "features.+.#.block.3.0"},
      {"blocks.#.#.bn3", "features.+.#.block.3.1"},
      {"conv_head", "features.8.0"},
      {"bn2", "features.8.1"},
      {"classifier", "classifier.1"}}},
    // transformers' ResNet.
    {"embedder.embedder.convolution.weight",
     {{"embedder.embedder.convolution", "conv1"},
      {"embedder.embedder.normalization", "bn1"},
      {"encoder.stages.#.layers.#.layer.#.convolution", "layer+.#.conv+"},
      {"encoder.stages.#.layers.#.layer.#.normalization", "layer+.#.bn+"},
      {"encoder.stages.#.layers.#.shortcut.convolution", "layer+.#.downsample.0"},
      {"encoder.stages.#.layers.#.shortcut.normalization", "layer+.#.downsample.1"},
      {"classifier.1", "fc"}}},
};

std::optional<std::string> apply_rule(const Rule& rule, std::string_view name) {
  std::vector<int> numbers;
  for (const char letter : rule.from) {
    size_t length = name.starts_with(letter) ? 1 : 0;
    if (letter == '#') {
      length = std::min<size_t>({name.find_first_not_of("0123456789"), name.size(), 4});
      if (length > 0) numbers.push_back(std::stoi(std::string(name.substr(0, length))));
    }
    if (length == 0) return std::nullopt;
    name.remove_prefix(length);
  }
  if (!name.empty() && name[0] != '.') return std::nullopt;
  if (rule.to.empty()) return "";
  std::string renamed;
  auto number = numbers.begin();
  for (const char letter : rule.to) {
    renamed += letter == '#' || letter == '+' ? std::to_string(*number++ + (letter == '+' ? 1 : 0))
                                              : std::string(1, letter);
  }
  return renamed.append(name);
}

std::string renamed_by(const KeyStyle& style, std::string_view name) {
  for (const Rule& rule : style.rules) {
    if (const auto renamed = apply_rule(rule, name)) return *renamed;
  }
  return std::string(name);
}

}  // namespace

RawTensors with_standard_names(const RawTensors& saved, const std::vector<WantedTensor>& wanted) {
  for (const KeyStyle& style : kKeyStyles) {
    const auto is_mark = [&](const std::string& name) { return name.ends_with(style.mark); };
    const auto mark = std::ranges::find_if(saved, is_mark, &RawTensors::value_type::first);
    if (mark == saved.end()) continue;
    if (std::ranges::any_of(wanted, is_mark, &WantedTensor::name)) break;
    const std::string prefix = mark->first.substr(0, mark->first.size() - style.mark.size());
    RawTensors renamed;
    for (const auto& [name, tensor] : saved) {
      renamed[renamed_by(style, name.substr(name.starts_with(prefix) ? prefix.size() : 0))] =
          tensor;
    }
    renamed.erase("");
    if (style.finish != nullptr) style.finish(renamed);
    return renamed;
  }
  return saved;
}

}  // namespace ferry::detail
