#include <ferry/formats/graph_file.h>

#include "target.h"

namespace ferry::fuzz {
namespace {

void check_refers_back(const GraphValue& value, size_t place) {
  if (const auto* result = value.as<NodeResult>()) {
    require(result->node >= 0 && static_cast<size_t>(result->node) < place,
            "a node reads only earlier ones");
  } else if (const auto* items = value.as<GraphList>()) {
    for (const GraphValue& item : *items) check_refers_back(item, place);
  }
}

}  // namespace

std::vector<std::string> seeds() {
  const std::string nodes = R"([{"op":"tensor","args":{"name":"w"},"shape":[1]},
    {"op":"input","args":{},"shape":[-1,3,8,8]},{"op":"size","args":{"self":{"node":1},"dim":0}},
    {"op":"reshape","args":{"self":{"node":1},"shape":[{"node":2},-1]},"layer":"a.b"},
    {"op":"clamp_","overload":"Tensor","no_grad":true,"overwritten":true,
     "args":{"self":{"node":3},"min":{"float":"-inf"},"max":0.5,"dtype":"float32","other":null}},
    {"op":"output","args":{"values":[{"node":4}]}}])";
  return {R"({"format":1,"input":[3,8,8],"mean":[0.5],"std":[0.25],"any_layout":true,
             "tensors":[["w","parameter"],["n","buffer"]],"training":)" +
          nodes + R"(,"evaluation":)" + nodes + "}"};
}

void check(std::string_view input) {
  const GraphFile file =
      parse_graphs(input, {{"w", {"F32", {0}}}, {"n", {"I64", {0}}}}, "the file");
  require(file.roles.size() == file.tensors.size(), "every tensor has a role");
  for (const NodeList* nodes : {&file.training, &file.evaluation}) {
    require(nodes->back().op == "output", "a graph ends with its output");
    for (size_t place = 0; place < nodes->size(); ++place) {
      const GraphNode& node = (*nodes)[place];
      require(graph_operators().contains(node.op), "only listed operators are called");
      for (const auto& [name, value] : node.args) check_refers_back(value, place);
    }
  }
}

}  // namespace ferry::fuzz
