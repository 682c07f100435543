#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include <ferry/loader/host/feed.h>

#include "native/arrays.h"

namespace ferry::python {

// Turns planned batches into arrays on a GPU. Each method makes that GPU the thread's current one.
class GpuDelivery {
 public:
  virtual ~GpuDelivery() = default;

  // Starts on the batch, and releases it to the feed once done with it.
  virtual Arrays submit(HostBatch& batch) = 0;
  // Makes the batch submitted last safe to use on that stream. With no stream, waits for it.
  virtual void hand_over(std::optional<uintptr_t> stream) = 0;
  virtual void drain() = 0;
  virtual void open_cache() = 0;
  virtual uint64_t shrink_cache() = 0;
};

// Returns nothing if Ferry's kernels can run on this machine.
std::optional<std::string> why_no_gpu_delivery();

std::unique_ptr<GpuDelivery> make_gpu_delivery(Feed& feed, int device, Element element);

}  // namespace ferry::python
