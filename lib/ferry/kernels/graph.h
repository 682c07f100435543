#pragma once

#include <ferry/kernels/launch.h>

namespace ferry::kernels {

// Replaces the graph's small memset nodes with kernels. cuDNN clears a counter before many of its
// convolutions, and the GPU stands idle far longer around a memset than between two kernels.
void replace_small_memsets(cudaGraph_t graph);

}  // namespace ferry::kernels
