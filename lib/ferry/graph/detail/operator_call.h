// Calls a node's ATen operator through the dispatcher, so that autograd and autocast apply.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <ferry/graph/editable_graph.h>

namespace ferry::graph {

// Returns nothing for Ferry's own operators, and for those that this libtorch lacks.
std::optional<c10::OperatorHandle> operator_of(const GraphNode& node);

// Whether it is an ATen operator that does more than view a tensor.
bool computes(const GraphNode& node);

// What a node's arguments refer to.
struct CallContext {
  // By node.
  const std::vector<c10::IValue>& results;
  // These stand for the exporter's CPU and float32.
  at::Device device;
  at::ScalarType float_type;
  bool is_frozen;
};

// Several results come as a tuple.
c10::IValue call_operator(const c10::OperatorHandle& op, const GraphNode& node,
                          const CallContext& context);

}  // namespace ferry::graph
