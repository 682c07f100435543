#include <ferry/graph/fusion.h>

#include <algorithm>

#include <ferry/graph/detail/operator_call.h>
#include <ferry/graph/detail/rules.h>

namespace ferry::graph {
namespace {

struct Rule {
  // The rule is tried at each node of this operator, from the first to the last.
  std::string_view op;
  void (*apply)(EditableGraph&, Id);
};

// Larger patterns come first, and the last rules take single operators that are left.
constexpr Rule kFusionRules[] = {
    {"select", narrow_early},     {"scaled_dot_product_attention", fuse_attention},
    {"mul", fuse_squeeze_excite}, {"batch_norm", fuse_batch_norm},
    {"add", fuse_residual},       {"layer_norm", fuse_layer_norm},
    {"gelu", fuse_gelu},          {"linear", fuse_linear},
    {"conv2d", fuse_convolution}, {"adaptive_avg_pool2d", fuse_global_pool},
    {"mean", fuse_global_pool},   {"max_pool2d", fuse_max_pool},
};

int count_computing(const EditableGraph& graph) {
  return static_cast<int>(
      std::ranges::count_if(graph.order(), [&](Id id) { return computes(graph[id]); }));
}

}  // namespace

FusedShare fuse(EditableGraph& graph) {
  const int total = count_computing(graph);
  for (const Rule& rule : kFusionRules) {
    for (const Id id : graph.order()) {
      if (graph.is(id, rule.op)) rule.apply(graph, id);
    }
  }
  return {total - count_computing(graph), total};
}

}  // namespace ferry::graph
