#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

#include <ferry/kernels/graph.h>

namespace ferry::kernels {
namespace {

constexpr int fill_threads = 256;
// A larger memset is too much work for the kernel's one block.
constexpr size_t most_bytes = 16384;

using Nodes = std::vector<cudaGraphNode_t>;

__global__ void fill_kernel(cudaMemsetParams fill) {
  const unsigned bytes = fill.width * fill.elementSize;
  for (unsigned i = threadIdx.x; i < bytes; i += fill_threads) {
    static_cast<uint8_t*>(fill.dst)[i] = fill.value >> 8 * (i % fill.elementSize);
  }
}

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(std::string("cannot edit a CUDA graph: ") + cudaGetErrorString(status));
}

// CUDA 13 added a parameter for the kinds of the edges. A memset's are all of the default kind.
#if CUDART_VERSION >= 13000
#define FERRY_DEFAULT_EDGES nullptr,
#else
#define FERRY_DEFAULT_EDGES
#endif

// `list` is called once for the count, and then for the nodes.
template <class List>
Nodes nodes_from(const List& list) {
  size_t count = 0;
  check(list(nullptr, &count));
  Nodes nodes(count);
  if (count > 0) check(list(nodes.data(), &count));
  return nodes;
}

void replace(cudaGraph_t graph, cudaGraphNode_t memset, cudaMemsetParams fill) {
  const Nodes before = nodes_from([&](cudaGraphNode_t* nodes, size_t* count) {
    return cudaGraphNodeGetDependencies(memset, nodes, FERRY_DEFAULT_EDGES count);
  });
  const Nodes after = nodes_from([&](cudaGraphNode_t* nodes, size_t* count) {
    return cudaGraphNodeGetDependentNodes(memset, nodes, FERRY_DEFAULT_EDGES count);
  });
  void* arguments[] = {&fill};
  const cudaKernelNodeParams launch{reinterpret_cast<void*>(fill_kernel), 1, fill_threads, 0,
                                    arguments};
  cudaGraphNode_t kernel = nullptr;
  check(cudaGraphAddKernelNode(&kernel, graph, before.data(), before.size(), &launch));
  for (const cudaGraphNode_t next : after) {
    check(cudaGraphAddDependencies(graph, &kernel, &next, FERRY_DEFAULT_EDGES 1));
  }
  check(cudaGraphDestroyNode(memset));
}

}  // namespace

void replace_small_memsets(cudaGraph_t graph) {
  const Nodes all = nodes_from([&](cudaGraphNode_t* nodes, size_t* count) {
    return cudaGraphGetNodes(graph, nodes, count);
  });
  for (const cudaGraphNode_t node : all) {
    cudaGraphNodeType type{};
    check(cudaGraphNodeGetType(node, &type));
    if (type != cudaGraphNodeTypeMemset) continue;
    cudaMemsetParams fill{};
    check(cudaGraphMemsetNodeGetParams(node, &fill));
    if (fill.height == 1 && fill.width * fill.elementSize <= most_bytes) replace(graph, node, fill);
  }
}

}  // namespace ferry::kernels
