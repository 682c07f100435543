#pragma once

#include <cstdint>
#include <memory>

struct CUstream_st;

namespace ferry::detail {

using GpuBuffer = std::shared_ptr<uint8_t>;

// Where a pipeline gets the GPU's memory. A buffer is for use on the pipeline's stream.
class GpuAllocator {
 public:
  virtual ~GpuAllocator() = default;

  // This throws where the next returns null.
  virtual GpuBuffer allocate(size_t bytes) = 0;
  virtual GpuBuffer try_allocate(size_t bytes) = 0;

  // How much more can be allocated.
  virtual uint64_t memory_left() const = 0;
  // The most that the model is known to have used at once.
  virtual uint64_t model_bytes() const = 0;
  // Gives memory that no buffer uses back to the driver.
  virtual void trim() = 0;
};

}  // namespace ferry::detail
