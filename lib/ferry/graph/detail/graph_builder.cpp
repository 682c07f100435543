#include <ferry/graph/detail/graph_builder.h>

#include <algorithm>
#include <set>

#include <ferry/base/text.h>

namespace ferry::detail {
namespace {

onnx::Port port_of(const std::string& name, const Operand& operand) {
  return {name, {operand.shape.begin() + 1, operand.shape.end()}};
}

}  // namespace

GraphBuilder::GraphBuilder(const Trace& trace)
    : graph_{.inputs = {port_of(trace.input.name, trace.input)}, .constants = trace.constants},
      batch_size_(trace.input.shape.at(0)) {}

void GraphBuilder::apply(Rule rule, const Call& call) {
  call_ = &call;
  if (call.result.name.empty()) throw Untranslatable("with a result that is not float32");
  std::string value = rule(*this);
  values_[call.result.name] = std::move(value);
}

onnx::Graph GraphBuilder::finish(const Operand& output, const std::string& output_name) {
  const std::string last = value_of(output);
  std::set<std::string> needed{last};
  std::vector<onnx::Node> nodes;
  for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
    if (!needed.contains(node->output)) continue;
    needed.insert(node->inputs.begin(), node->inputs.end());
    nodes.push_back(std::move(*node));
  }
  if (nodes.empty()) nodes.push_back({.type = "Identity", .inputs = {last}});
  nodes.front().output = output_name;
  graph_.nodes.assign(nodes.rbegin(), nodes.rend());
  std::erase_if(graph_.constants, [&](const auto& entry) { return !needed.contains(entry.first); });
  graph_.output = port_of(output_name, output);
  return std::move(graph_);
}

bool GraphBuilder::has(size_t argument) const {
  return argument < call_->arguments.size() &&
         !std::holds_alternative<std::monostate>(call_->arguments[argument]);
}

float GraphBuilder::number(size_t argument) const {
  return is<double>(argument) ? static_cast<float>(get<double>(argument))
                              : static_cast<float>(get<int64_t>(argument));
}

GraphBuilder::Integers GraphBuilder::pair(size_t argument) const {
  const auto& values = get<Integers>(argument);
  if (values.empty() || self().rank() != 4) throw Untranslatable("on other than batches of images");
  return {values.front(), values.back()};
}

std::string GraphBuilder::input(size_t argument) {
  return is<Operand>(argument) ? value_of(get<Operand>(argument)) : constant(number(argument));
}

std::string GraphBuilder::value_of(const Operand& operand) const {
  const auto found = values_.find(operand.name);
  return found == values_.end() ? operand.name : found->second;
}

std::string GraphBuilder::constant(const Integers& integers) {
  return keep("I64", {std::ssize(integers)},
              {reinterpret_cast<const char*>(integers.data()), integers.size() * sizeof(int64_t)});
}

std::string GraphBuilder::constant(float number) {
  return keep("F32", {}, {reinterpret_cast<const char*>(&number), sizeof number});
}

std::string GraphBuilder::keep(const char* dtype, Integers shape, std::string_view bytes) {
  const auto owner = std::make_shared<const std::string>(bytes);
  std::string name = "literal/" + std::to_string(graph_.constants.size());
  graph_.constants[name] = {dtype, std::move(shape), *owner, owner};
  return name;
}

std::string GraphBuilder::add(const std::string& type, std::vector<std::string> inputs,
                              onnx::Attributes attributes) {
  std::string name = ascii_lower(type) + "/" + std::to_string(graph_.nodes.size());
  graph_.nodes.push_back({type, std::move(inputs), name, std::move(attributes)});
  return name;
}

const onnx::Node* GraphBuilder::maker_of(const std::string& value) const {
  const auto found = std::ranges::find(graph_.nodes, value, &onnx::Node::output);
  return found == graph_.nodes.end() ? nullptr : &*found;
}

}  // namespace ferry::detail
