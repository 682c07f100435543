#pragma once

#include <cuda_runtime_api.h>

#include <memory>

#include <ferry/loader/device/gpu_allocator.h>

namespace ferry::python {

// Keeps freed buffers for later batches, since cudaMalloc and cudaFree wait for the whole GPU.
// Buffers may outlive it, and may be freed on any thread.
class GpuPool : public detail::GpuAllocator {
 public:
  explicit GpuPool(int device);
  ~GpuPool() override;

  // The buffer is not used again until `stream` has done all that it had when the buffer was freed.
  static void lend(const detail::GpuBuffer& buffer, cudaStream_t stream);

  detail::GpuBuffer allocate(size_t bytes) override;
  detail::GpuBuffer try_allocate(size_t bytes) override;
  uint64_t memory_left() const override;
  uint64_t model_bytes() const override;
  void trim() override;

 private:
  struct Block;
  struct Spares;
  struct Return;

  std::shared_ptr<Spares> spares_;
};

}  // namespace ferry::python
