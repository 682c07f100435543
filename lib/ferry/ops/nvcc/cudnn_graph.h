// A convolution in the terms of cuDNN's backend API.
#pragma once

#include <cudnn_graph.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <ferry/ops/detail/plan_store.h>
#include <ferry/ops/nvcc/conv_problem.h>

namespace ferry::fast_path {

using Descriptor = std::shared_ptr<void>;

class ConvPlan {
 public:
  size_t workspace_bytes() const { return workspace_bytes_; }
  const PlanChoice& choice() const { return choice_; }

  // Returns false if cuDNN refuses. Plans of one handle must not run at once on two threads.
  bool try_run(const ConvBuffers& buffers, void* workspace, cudaStream_t stream) const;

 private:
  friend class ConvGraph;

  cudnnHandle_t handle_ = nullptr;
  PlanChoice choice_;
  size_t workspace_bytes_ = 0;
  // What the plan was built from, and last the plan.
  std::vector<Descriptor> parts_;
};

class ConvGraph {
 public:
  ConvGraph(cudnnHandle_t handle, const ConvProblem& problem);

  // The likeliest first.
  std::vector<PlanChoice> suggestions(cudnnBackendHeurMode_t mode) const;

  // Nothing if that choice does not suit the problem, loses precision, or would have to be compiled
  // in every process.
  std::optional<ConvPlan> build(const PlanChoice& choice, bool deterministic) const;

 private:
  cudnnHandle_t handle_;
  // Ends with the graph; empty if cuDNN does not accept the problem.
  std::vector<Descriptor> parts_;
};

// Why this thread's last call of cuDNN failed.
std::string last_cudnn_error();

}  // namespace ferry::fast_path
