#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <stdexcept>
#include <string>

namespace ferry::detail {

inline void check_cuda(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  throw std::runtime_error(std::string("CUDA error: ") + cudaGetErrorString(status));
}

using Event = std::shared_ptr<CUevent_st>;

// A thread that waits for it sleeps, leaving its core to the workers.
inline Event record_event(cudaStream_t stream, bool timed = false) {
  cudaEvent_t event = nullptr;
  check_cuda(cudaEventCreateWithFlags(
      &event, cudaEventBlockingSync | (timed ? cudaEventDefault : cudaEventDisableTiming)));
  Event owned(event, cudaEventDestroy);
  check_cuda(cudaEventRecord(event, stream));
  return owned;
}

inline bool has_passed(const Event& event) {
  const cudaError_t status = cudaEventQuery(event.get());
  if (status == cudaErrorNotReady) {
    cudaGetLastError();
    return false;
  }
  check_cuda(status);
  return true;
}

}  // namespace ferry::detail
