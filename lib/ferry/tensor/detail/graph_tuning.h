#pragma once

struct CUgraph_st;

namespace ferry::detail {

// Makes a captured graph faster, with the same results. Without Ferry's kernels it does nothing.
void tune_graph(CUgraph_st* graph);

}  // namespace ferry::detail
