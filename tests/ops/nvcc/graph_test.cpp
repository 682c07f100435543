#include <ATen/ops/full.h>
#include <c10/cuda/CUDAStream.h>

#include <ferry/kernels/graph.h>
#include <ferry/tensor/gpu.h>

#include "world.h"

namespace ferry {

TEST_CASE("a captured memset keeps its bytes and its place in the order", "[gpu][kernels]") {
  NEEDS_GPU();
  const int64_t count = GENERATE(1, 4, 777, 100'000);
  const ComputeStream stream(at::kCUDA);
  const at::Tensor bytes = at::full({count + 2}, 1, at::device(at::kCUDA).dtype(at::kByte));
  const auto work = [&] {
    bytes.add_(1);
    REQUIRE(cudaMemsetAsync(bytes[1].data_ptr(), 100, count, c10::cuda::getCurrentCUDAStream()) ==
            cudaSuccess);
    bytes.mul_(2);
  };
  work();
  Graph graph(work);
  graph.replay();
  graph.replay();
  CHECK(bytes.slice(0, 1, -1).eq(200).all().item<bool>());
  CHECK(bytes[0].item<int>() == 22);
  CHECK(bytes[-1].item<int>() == 22);
}

TEST_CASE("a graph's small memsets become kernels, and fill whole words", "[gpu][kernels]") {
  NEEDS_GPU();
  const at::Tensor words = at::zeros({5}, at::device(at::kCUDA).dtype(at::kInt));
  synchronize(at::kCUDA);
  const cudaMemsetParams fill{
      .dst = words.data_ptr(), .value = 0x01020304, .elementSize = 4, .width = 4, .height = 1};
  cudaGraph_t graph = nullptr;
  cudaGraphNode_t node = nullptr;
  REQUIRE(cudaGraphCreate(&graph, 0) == cudaSuccess);
  REQUIRE(cudaGraphAddMemsetNode(&node, graph, nullptr, 0, &fill) == cudaSuccess);
  kernels::replace_small_memsets(graph);

  size_t count = 1;
  cudaGraphNodeType type{};
  REQUIRE(cudaGraphGetNodes(graph, &node, &count) == cudaSuccess);
  REQUIRE(cudaGraphNodeGetType(node, &type) == cudaSuccess);
  CHECK(type == cudaGraphNodeTypeKernel);
  cudaGraphExec_t runnable = nullptr;
  REQUIRE(cudaGraphInstantiateWithFlags(&runnable, graph, 0) == cudaSuccess);
  REQUIRE(cudaGraphLaunch(runnable, c10::cuda::getCurrentCUDAStream()) == cudaSuccess);
  CHECK(words.slice(0, 0, 4).eq(0x01020304).all().item<bool>());
  CHECK(words[4].item<int>() == 0);
  cudaGraphExecDestroy(runnable);
  cudaGraphDestroy(graph);
}

}  // namespace ferry
