#include <ferry/models/bert_onnx.h>

#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/tensor.h>

#include <cmath>
#include <numbers>

#include <ferry/models/detail/bert_names.h>
#include <ferry/tensor/state.h>

namespace ferry {
namespace {

// Each method that returns a string returns the name of a value.
class BertGraph {
 public:
  BertGraph(const BertConfig& config, const NamedTensors& weights)
      : config_(config), names_(config), weights_(weights.begin(), weights.end()) {}

  onnx::Graph build() && {
    const std::string ids = input("input_ids");
    const std::string is_padding =
        add("Sub", {number(1), add("Cast", {input("attention_mask")}, {{"to", kFloat}})});
    const std::string mask =
        add("Unsqueeze", {add("Mul", {is_padding, number(kHidden)}), sizes({1, 2})});
    std::string tokens = embed(ids);
    for (int index = 0; index < config_.layers; ++index) {
      const BertNames::Block block = names_.block(index);
      tokens = norm(add("Add", {tokens, linear(attend(tokens, mask, block), block.projection)}),
                    block.first_norm);
      tokens = norm(add("Add", {tokens, linear(gelu(linear(tokens, block.widen)), block.narrow)}),
                    block.second_norm);
    }
    const std::string first =
        add("Gather", {tokens, constant(at::scalar_tensor(0, at::kLong))}, {{"axis", int64_t{1}}});
    const std::string pooled =
        add(config_.is_distilled ? "Relu" : "Tanh", {linear(first, names_.pooler())});
    graph_.output = {linear(pooled, "classifier"), {weights_.at("classifier.bias").size(0)}};
    return std::move(graph_);
  }

 private:
  using Sizes = std::vector<int64_t>;
  // ONNX's number for float32.
  static constexpr int64_t kFloat = 1;
  // It is still finite if a runtime converts the graph to fp16.
  static constexpr double kHidden = -1e4;

  std::string input(const std::string& name) {
    graph_.inputs.push_back({.name = name, .holds_tokens = true});
    return name;
  }

  std::string add(const std::string& type, std::vector<std::string> inputs,
                  onnx::Attributes attributes = {}) {
    graph_.nodes.push_back({type, std::move(inputs),
                            c10::str("bert/", type, "/", graph_.nodes.size()),
                            std::move(attributes)});
    return graph_.nodes.back().output;
  }

  std::string constant(const at::Tensor& values, std::string name = "") {
    if (name.empty()) name = c10::str("bert/literal/", graph_.constants.size());
    graph_.constants.merge(snapshot({{name, values}}));
    return name;
  }
  std::string weight(const std::string& name) { return constant(weights_.at(name), name); }
  std::string number(double value) { return constant(at::scalar_tensor(value, at::kFloat)); }
  std::string sizes(const Sizes& values) { return constant(at::tensor(values)); }

  std::string linear(const std::string& x, const std::string& layer) {
    const std::string matrix = constant(weights_.at(layer + ".weight").t(), layer + ".transposed");
    return add("Add", {add("MatMul", {x, matrix}), weight(layer + ".bias")});
  }

  std::string norm(const std::string& x, const std::string& layer) {
    return add("LayerNormalization", {x, weight(layer + ".weight"), weight(layer + ".bias")},
               {{"epsilon", static_cast<float>(config_.eps)}});
  }

  std::string gelu(const std::string& x) {
    const std::string curve = add("Erf", {add("Div", {x, number(std::numbers::sqrt2)})});
    return add("Mul", {add("Mul", {x, add("Add", {curve, number(1)})}), number(0.5)});
  }

  std::string embed(const std::string& ids) {
    const auto table = [&](const std::string& name) {
      return weight(names_.embeddings(name + ".weight"));
    };
    std::string sum = add("Gather", {table("word_embeddings"), ids});
    if (config_.token_types > 0)
      sum = add("Add",
                {sum, add("Gather", {table("token_type_embeddings"), input("token_type_ids")})});
    const std::string length = add("Shape", {ids}, {{"start", int64_t{1}}});
    return norm(add("Add", {sum, add("Slice", {table("position_embeddings"), sizes({0}), length})}),
                names_.embeddings("LayerNorm"));
  }

  std::string attend(const std::string& x, const std::string& mask, const BertNames::Block& block) {
    const int64_t head_width = config_.width / config_.heads;
    const auto heads_of = [&](const std::string& layer, const Sizes& order) {
      return add("Transpose",
                 {add("Reshape", {linear(x, layer), sizes({0, 0, config_.heads, head_width})})},
                 {{"perm", order}});
    };
    const std::string products =
        add("MatMul", {heads_of(block.query, {0, 2, 1, 3}), heads_of(block.key, {0, 2, 3, 1})});
    const std::string scores =
        add("Add", {add("Div", {products, number(std::sqrt(head_width))}), mask});
    const std::string attended =
        add("MatMul", {add("Softmax", {scores}), heads_of(block.value, {0, 2, 1, 3})});
    return add("Reshape", {add("Transpose", {attended}, {{"perm", Sizes{0, 2, 1, 3}}}),
                           sizes({0, 0, config_.width})});
  }

  const BertConfig config_;
  const BertNames names_;
  const std::map<std::string, at::Tensor> weights_;
  onnx::Graph graph_;
};

}  // namespace

onnx::Graph graph_of_bert(const BertConfig& config, const NamedTensors& weights) {
  return BertGraph(config, weights).build();
}

}  // namespace ferry
