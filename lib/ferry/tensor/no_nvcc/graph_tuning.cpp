#include <ferry/tensor/detail/graph_tuning.h>

namespace ferry::detail {

void tune_graph(CUgraph_st*) {}

}  // namespace ferry::detail
