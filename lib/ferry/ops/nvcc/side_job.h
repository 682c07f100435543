#pragma once

#include <ATen/core/Tensor.h>
#include <cuda_runtime_api.h>

#include <functional>
#include <memory>
#include <optional>

#include <ferry/ops/nvcc/cuda_event.h>

namespace ferry::fast_path {

// Work on a second stream that nothing needs until later. It is a plain fork and join, so a CUDA
// graph captures it as a parallel branch. One thread at a time may use the jobs of a main stream.
class SideJob : public std::enable_shared_from_this<SideJob> {
 public:
  SideJob() = default;
  ~SideJob();

  // Calls `work` with a stream that has waited for all that is on `main` so far. `work` is kept
  // until the join: it must own the memory that it uses, allocated for `main`.
  void start(cudaStream_t main, std::function<void(cudaStream_t)> work);

  // Makes the main stream wait for the work, if there is any.
  void join();

  // Returns the parameter to record for a layer whose gradient this job makes. Autograd passes that
  // gradient on only after the join.
  at::Tensor joined_before_gradient_of(const at::Tensor& parameter);

 private:
  cudaStream_t main_ = nullptr;
  std::function<void(cudaStream_t)> work_;
  std::optional<CudaEvent> done_;
};

}  // namespace ferry::fast_path
