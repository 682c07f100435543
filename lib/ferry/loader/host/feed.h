#pragma once

#include <functional>
#include <future>
#include <memory>
#include <thread>
#include <vector>

#include <ferry/base/stop.h>
#include <ferry/data/dataset.h>
#include <ferry/loader/host/host_batch.h>
#include <ferry/loader/host/mapped_memory.h>
#include <ferry/loader/host/options.h>
#include <ferry/loader/host/report.h>
#include <ferry/loader/host/transfer.h>

namespace ferry {

class PixelStore;
namespace detail {
class Schedule;
}

// Worker threads that fill a ring with batches, in order and on through every epoch. One thread
// consumes them; the methods from `store` on may be called from any.
class Feed {
 public:
  // Fits `options` to the dataset. Training starts at once from the first batch; validation, so
  // as not to compete with it, at the first `seek` or `take`.
  Feed(std::shared_ptr<const Dataset> dataset, LoaderOptions options, Split split,
       Delivery delivery);
  ~Feed();
  Feed(const Feed&) = delete;
  Feed& operator=(const Feed&) = delete;

  const LoaderOptions& options() const { return options_; }
  int64_t batches_per_epoch() const;
  // As BatchSource::share. Validation may be left with no batch: then neither seek nor take.
  void share(int rank, int processes);
  // All of the ring, for pinning.
  detail::PinnableMemory& memory() const;

  // Of the batch that `take` will return.
  Position position() const;
  // Drops what was prefetched, unless that is the position already.
  void seek(Position position);
  // Makes the prefetched batches again, since the cache no longer has what they point to.
  void replan();

  bool ready() const;
  // Waits for the batch, and throws what a worker threw in making it. Release those taken earlier
  // before waiting: at most two may be held. It calls `poll` now and then, which may throw.
  HostBatch& take(const std::function<void()>& poll = throw_if_stopped);
  void release(HostBatch& batch);

  // For a planned batch. Once the transfer is on the GPU's stream, `commit` tells the cache. The
  // batch may be released when the stream has passed it.
  Transfer plan_transfer(HostBatch& batch, DeviceMemory& memory);
  void commit(HostBatch& batch, Transfer transfer);

  // Until the consumer is ready, idle workers bring the first epoch into RAM.
  void settle();

  PixelStore& store() const;
  std::vector<SkippedFile> skipped_files() const;
  LoaderTimes times() const;

 private:
  LoaderOptions options_;
  // The workers share it, since one that is stuck in a read must be left behind.
  std::shared_ptr<detail::Schedule> schedule_;
  std::vector<std::thread> workers_;
  // It adds to the workers.
  std::future<void> starting_;
  std::atomic<int64_t> decoded_on_gpu_ = 0;
};

// Sets the threads and the RAM that are still `auto` to the share of one of `processes` on a host.
LoaderOptions share_of_host(LoaderOptions options, int processes, bool has_gpu);

}  // namespace ferry
