// Each rule looks at the graph around one node, and rewrites it if it finds its pattern. A rule
// must keep the results on any device; Ferry's layers fall back to ATen where no kernel fits.
#pragma once

#include <ferry/graph/editable_graph.h>

namespace ferry::graph {

inline const Integers kToChannelsLast{0, 2, 3, 1};
inline const Integers kToChannelsFirst{0, 3, 1, 2};

inline bool is_permutation(const EditableGraph& graph, Id id, const Integers& order) {
  return graph.is(id, "permute") && graph.integers(id, "dims") == order;
}

inline bool is_reshape(const EditableGraph& graph, Id id) {
  return graph.is(id, "reshape") || graph.is(id, "flatten") || graph.is(id, "unflatten");
}

// Returns the other operand of an `add` or a `mul` of two tensors.
inline Id other_operand(const EditableGraph& graph, Id id, Id operand) {
  if (graph.number(id, "alpha").value_or(1) != 1) return kNone;
  return graph.input(id, graph.input(id, "self") == operand ? "other" : "self");
}

// These are in convolution_rules.cpp.
void fuse_batch_norm(EditableGraph& graph, Id norm);
void fuse_squeeze_excite(EditableGraph& graph, Id product);
void fuse_convolution(EditableGraph& graph, Id conv);
void fuse_global_pool(EditableGraph& graph, Id pool);
void fuse_max_pool(EditableGraph& graph, Id pool);

// These are in token_rules.cpp.
void narrow_early(EditableGraph& graph, Id select);
void fuse_attention(EditableGraph& graph, Id attention);
void fuse_gelu(EditableGraph& graph, Id gelu);
void fuse_linear(EditableGraph& graph, Id linear);

// These are in residual_rules.cpp.
void fuse_residual(EditableGraph& graph, Id sum);
void fuse_layer_norm(EditableGraph& graph, Id norm);

}  // namespace ferry::graph
