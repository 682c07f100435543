#pragma once

#include <ferry/graph/editable_graph.h>

namespace ferry::graph {

// Of the operators that compute something, as opposed to those that only view a tensor.
struct FusedShare {
  int fused = 0;
  int total = 0;
};

// Rewrites patterns of operators onto Ferry's fused layers.
FusedShare fuse(EditableGraph& graph);

}  // namespace ferry::graph
