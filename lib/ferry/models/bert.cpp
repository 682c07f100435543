// Devlin et al., "BERT", 2019, and Sanh et al., "DistilBERT", 2019, with transformers' names.
#include <ATen/ops/cat.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/linear.h>

#include <ferry/base/text.h>
#include <ferry/models/detail/bert_names.h>
#include <ferry/models/detail/builtin.h>
#include <ferry/models/detail/token_parts.h>
#include <ferry/ops/text_layers.h>
#include <ferry/tensor/text_batch.h>

namespace ferry {
namespace {

class Bert : public torch::nn::Module {
 public:
  Bert(const BertConfig& config, int64_t outputs) : config_(config) {
    const BertNames names(config);
    const int64_t width = config.width;
    const auto add_table = [&](const char* name, int64_t rows) {
      return layer_at(names.embeddings(name))
          .register_parameter("weight", small_normal({rows, width}));
    };
    words_ = add_table("word_embeddings", config.vocabulary);
    positions_ = add_table("position_embeddings", config.positions);
    if (config.token_types > 0) types_ = add_table("token_type_embeddings", config.token_types);
    norm_ = add_norm(names.embeddings("LayerNorm"));
    for (int index = 0; index < config.layers; ++index) {
      const BertNames::Block block = names.block(index);
      blocks_.push_back(
          {add_linear(block.query, width, width), add_linear(block.key, width, width),
           add_linear(block.value, width, width), add_linear(block.projection, width, width),
           add_norm(block.first_norm), add_linear(block.widen, config.hidden_width, width),
           add_linear(block.narrow, width, config.hidden_width), add_norm(block.second_norm)});
    }
    pooler_ = add_linear(names.pooler(), width, width);
    head_ = add_linear("classifier", outputs, width);
  }

  at::Tensor forward(const TextInputs& texts) const {
    const Packing packing(texts.mask, texts.room);
    Features features = embed(texts, packing);
    for (const Block& block : blocks_) features = run(block, features, packing);
    const at::Tensor pooled = at::linear(features.main, pooler_.weight, pooler_.bias);
    return at::linear(at::dropout(config_.is_distilled ? pooled.relu() : pooled.tanh(),
                                  config_.head_dropout, is_training()),
                      head_.weight, head_.bias);
  }

 private:
  struct Block {
    WeightAndBias query;
    WeightAndBias key;
    WeightAndBias value;
    WeightAndBias projection;
    LayerNormalization first_norm;
    WeightAndBias widen;
    WeightAndBias narrow;
    LayerNormalization second_norm;
  };

  torch::nn::Module& layer_at(const std::string& path) {
    torch::nn::Module* layer = this;
    for (const std::string_view part : split(path, '.')) {
      const auto children = layer->named_children();
      const auto* child = children.find(std::string(part));
      layer = child != nullptr ? child->get() : &add_group(*layer, std::string(part));
    }
    return *layer;
  }

  // Returns the owner of the layer at `path`, and that layer's own name.
  std::pair<torch::nn::Module&, std::string> place_of(const std::string& path) {
    const size_t dot = path.rfind('.');
    return {dot == path.npos ? *this : layer_at(path.substr(0, dot)), path.substr(dot + 1)};
  }

  WeightAndBias add_linear(const std::string& path, int64_t out, int64_t in) {
    const auto [owner, name] = place_of(path);
    return add_layer(owner, name, {out, in});
  }

  LayerNormalization add_norm(const std::string& path) {
    const auto [owner, name] = place_of(path);
    LayerNormalization norm = add_norm_layer(owner, name, config_.width);
    norm.eps = config_.eps;
    return norm;
  }

  Features embed(const TextInputs& texts, const Packing& packing) const {
    at::Tensor sum = at::embedding(words_, packing.pack(texts.ids));
    if (types_.defined())
      sum = sum.add(
          at::embedding(types_, packing.pack(texts.types).clamp_max(config_.token_types - 1)));
    sum = sum.add(at::embedding(positions_, packing.places));
    const at::Tensor tokens =
        at::dropout(at::layer_norm(sum, config_.width, norm_.weight, norm_.bias, norm_.eps),
                    config_.dropout, is_training());
    return {tokens, tokens};
  }

  Features run(const Block& block, const Features& input, const Packing& packing) const {
    const double dropout = is_training() ? config_.dropout : 0;
    const at::Tensor qkv = linear_layer(
        input.main, at::cat({block.query.weight, block.key.weight, block.value.weight}),
        at::cat({block.query.bias, block.key.bias, block.value.bias}));
    at::Tensor attended = packed_attention(qkv, packing, config_.heads,
                                           is_training() ? config_.attention_dropout : 0);
    at::Tensor stream = input.skip;
    // The classifier reads only [CLS], which no other token reaches from here on.
    if (&block == &blocks_.back()) {
      attended = packing.first_tokens(attended);
      stream = packing.first_tokens(stream);
    }
    const Features middle = dropout_add_layer_norm(
        stream, linear_layer(attended, block.projection.weight), block.projection.bias,
        block.first_norm, config_.is_distilled ? 0 : dropout);
    const at::Tensor hidden =
        bias_gelu(linear_layer(middle.main, block.widen.weight), block.widen.bias);
    return dropout_add_layer_norm(middle.skip, linear_layer(hidden, block.narrow.weight),
                                  block.narrow.bias, block.second_norm, dropout);
  }

  BertConfig config_;
  at::Tensor words_;
  at::Tensor positions_;
  at::Tensor types_;
  LayerNormalization norm_;
  std::vector<Block> blocks_;
  WeightAndBias pooler_;
  WeightAndBias head_;
};

BertConfig config_of(const ModelOptions& options) {
  const auto* config = std::any_cast<BertConfig>(&options.options);
  return config != nullptr ? *config : BertConfig();
}

Model make_bert(const ModelOptions& options, const ModelShape& shape) {
  const auto bert = std::make_shared<Bert>(config_of(options), shape.classes);
  return {bert, [bert](const Batch& batch) { return bert->forward(TextInputs::of(batch)); }};
}

}  // namespace

void add_bert(ModelTable& models) {
  models["bert"] = {.kind = ModelKind::classification,
                    .make = make_bert,
                    .blocks = R"(\w+\.(encoder|transformer)\.layer\.\d+\.)",
                    .has_independent_samples = true,
                    .is_recent = true,
                    .reads_text = true};
}

}  // namespace ferry
