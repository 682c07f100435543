#pragma once

#include <atomic>
#include <memory>

#include <ferry/loader/host/feed.h>
#include <ferry/tensor/batch.h>

namespace ferry::detail {

// Turns what the workers made into tensors on a device.
class Assembler {
 public:
  virtual ~Assembler() = default;

  // Starts on the batch, and releases it to the feed once done with it.
  virtual Batch submit(HostBatch& batch) = 0;
  // Makes the batch submitted last safe to use on the caller's stream.
  virtual void hand_over(const Batch& /*batch*/) {}
  // Waits until every batch has been released.
  virtual void drain() {}
  // Lets the pixel cache use the device's memory.
  virtual void open_cache() {}
  // Frees at least half of that memory for good, and returns how many bytes that was.
  virtual uint64_t shrink_cache() { return 0; }

  std::atomic<double> upload_seconds = 0;
  std::atomic<bool> pinned = false;
};

// Makes no CUDA call until the first batch.
std::unique_ptr<Assembler> make_gpu_assembler(Feed& feed, at::Device device, at::ScalarType dtype);

// With one kernel; undefined where there is none for these images.
at::Tensor normalize_with_kernel(const at::Tensor& images, const PixelScaling& normalization,
                                 at::ScalarType dtype);

// A Batch over `head`, a copy of the batch's head on any device. If its images are rendered, they
// are finished with ATen's operators; otherwise `inputs` is left undefined.
Batch unpack(const HostBatch& batch, const at::Tensor& head, const LoaderOptions& options,
             at::ScalarType dtype);

}  // namespace ferry::detail
