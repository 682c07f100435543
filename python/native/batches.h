#pragma once

#include <functional>
#include <memory>
#include <optional>

#include <ferry/loader/host/feed.h>

#include "native/gpu_delivery.h"

namespace ferry::python {

// What ferry::Loader is to C++: a feed's batches, in order, as arrays.
class Batches {
 public:
  struct Place {
    int device = 0;
    // The caller's. Without one, a batch is complete when it is returned.
    std::optional<uintptr_t> stream;
  };

  // With `on_gpu`, batches are on the GPU wherever the kernels can make them, and hold `element`.
  // On the CPU they hold float32.
  Batches(std::shared_ptr<const Dataset> dataset, const LoaderOptions& options, Split split,
          bool on_gpu, Element element);

  const Feed& feed() const { return feed_; }
  void share(int rank, int processes);
  void start(int64_t epoch, int64_t first_batch);
  // Returns nothing at the end of the epoch. It calls `poll` while it waits.
  std::optional<Arrays> next(Place place, const std::function<void()>& poll);
  // Within the epoch, counting batches that had nothing readable.
  int64_t position() const { return next_batch_; }
  uint64_t release_gpu_memory() { return gpu_ ? gpu_->shrink_cache() : 0; }

 private:
  struct Submitted {
    Position position;
    // It is empty where no sample was readable.
    Arrays arrays;
  };

  Submitted submit(int device, const std::function<void()>& poll);

  const Split split_;
  const Element element_;
  Feed feed_;
  std::unique_ptr<GpuDelivery> gpu_;
  std::pair<int, int> share_{0, 1};
  int64_t next_batch_ = 0;
  int64_t batches_given_ = 0;
  // It was submitted before it was asked for, so that its upload overlaps the step before it.
  std::optional<Submitted> early_;
};

}  // namespace ferry::python
