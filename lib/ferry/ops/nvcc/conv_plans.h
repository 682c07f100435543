// Chooses a cuDNN plan for each convolution on the current device, and remembers it.
#pragma once

#include <cstddef>

#include <ferry/ops/nvcc/conv_problem.h>

namespace ferry::fast_path {

class ConvPlan;

struct PlanRequest {
  // Asks for a plan that is the same in every process, and gives the same bits on every run.
  bool deterministic;
  bool training;
  // A search runs the problem on these, and waits for `stream`.
  ConvBuffers buffers;
  cudaStream_t stream;
};

// Null if cuDNN has no plan. A plan lives as long as the process.
const ConvPlan* find_plan(const ConvProblem& problem, const PlanRequest& request);

size_t workspace_bytes(const ConvPlan& plan);

void run_plan(const ConvPlan& plan, const ConvBuffers& buffers, void* workspace,
              cudaStream_t stream);

}  // namespace ferry::fast_path
