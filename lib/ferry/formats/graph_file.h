// The file that `ferry.export_model` writes: a safetensors file whose metadata has a module's
// training and evaluation graphs as JSON. docs/exported-models.md describes it.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <ferry/formats/safetensors.h>

namespace ferry {

// The result of an earlier node.
struct NodeResult {
  int node;
  bool operator==(const NodeResult&) const = default;
};

struct GraphValue;
using GraphList = std::vector<GraphValue>;

// Types, memory formats and the like are their names. The operator's schema tells them from text.
struct GraphValue
    : std::variant<std::monostate, bool, int64_t, double, std::string, NodeResult, GraphList> {
  using variant::variant;

  // Returns null if it holds something else.
  template <class T>
  const T* as() const {
    return std::get_if<T>(static_cast<const variant*>(this));
  }
};

struct GraphNode {
  // An ATen operator, or one of the few of Ferry's own, such as "input" and "tensor".
  std::string op;
  std::string overload;
  std::map<std::string, GraphValue> args;
  // Of a result that is one tensor. Sizes that depend on the batch size are -1.
  std::vector<int64_t> shape;
  // The name of the layer that called it.
  std::string layer;
  bool without_gradient = false;
  bool without_autocast = false;
  // Whether a later node writes to the memory of its result.
  bool is_overwritten = false;
};

// The last node is "output".
using NodeList = std::vector<GraphNode>;

struct GraphFile {
  enum class Role { parameter, frozen_parameter, buffer, constant };

  // Channels, height and width.
  std::array<int, 3> input{};
  // What the weights expect, if that is known.
  std::vector<double> mean;
  std::vector<double> std;
  // Whether the graphs give the same results whatever the layout of their tensors.
  bool takes_any_layout = false;
  // In the module's order.
  std::vector<std::pair<std::string, Role>> roles;
  RawTensors tensors;
  NodeList training;
  NodeList evaluation;
};

// These throw an InputError that names `shown`, unless the file is whole, is within the stated
// limits, and calls only `graph_operators`.
GraphFile read_graph_file(const std::filesystem::path& file, const std::string& shown);
GraphFile parse_graphs(std::string_view json, RawTensors tensors, const std::string& shown);

// Each only computes a result from its arguments, and never waits for the GPU.
const std::set<std::string, std::less<>>& graph_operators();

}  // namespace ferry
