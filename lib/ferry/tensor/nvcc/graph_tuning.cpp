#include <ferry/tensor/detail/graph_tuning.h>

#include <ferry/kernels/graph.h>

namespace ferry::detail {

void tune_graph(CUgraph_st* graph) { kernels::replace_small_memsets(graph); }

}  // namespace ferry::detail
