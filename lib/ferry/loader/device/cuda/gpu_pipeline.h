#pragma once

#include <deque>
#include <optional>

#include <ferry/base/stopwatch.h>
#include <ferry/loader/device/cuda/events.h>
#include <ferry/loader/device/gpu_arena.h>
#include <ferry/loader/device/kernels.h>
#include <ferry/loader/host/feed.h>

namespace ferry::detail {

struct GpuBatch {
  // A copy of the host batch's head, which has the targets.
  GpuBuffer head;
  // N x H x W x C. It is null for a batch that the workers rendered, whose bytes are in the head.
  GpuBuffer inputs;
  // N x H x W of int64, if such inputs have masks.
  GpuBuffer masks;
};

// Uploads, decodes and augments on one side stream, whose order is what makes it safe to reuse the
// staging area, and to point a later batch at pixels that an earlier one is still bringing to the
// cache. The caller makes the device current.
class GpuPipeline : private DeviceMemory {
 public:
  GpuPipeline(Feed& feed, GpuAllocator& allocator, int device, cudaStream_t stream,
              FloatType dtype);
  ~GpuPipeline() override;

  // Starts on the batch, and releases it to the feed during a later call, or if it throws.
  GpuBatch submit(HostBatch& host);
  // Counts the caller's own work on the side stream as part of the batch submitted last.
  void extend_batch() { ready_ = record_event(stream_); }
  // Makes that batch safe to use on `stream`.
  void hand_over(cudaStream_t stream);
  // Waits until every batch has been released.
  void drain();

  // Lets the cache use the memory that is still free.
  void open_cache();
  // Frees at least half of the cache's memory for good, and returns how many bytes that was.
  uint64_t shrink_cache();

  bool is_pinned() const { return feed_.memory().pinning != nullptr; }
  double upload_seconds() const { return upload_seconds_; }

 private:
  struct Upload {
    HostBatch* batch;
    Event begun;
    Event copied;
    Event done;
  };

  struct GrowingBuffer {
    GpuBuffer memory;
    size_t bytes = 0;
  };

  uint8_t* keep(size_t bytes) override { return arena_->allocate(bytes); }
  uint8_t* staging(size_t bytes) override { return at_least(staging_, bytes); }
  uint8_t* scratch(size_t bytes) override { return at_least(scratch_, bytes); }
  uint8_t* at_least(GrowingBuffer& buffer, size_t bytes);

  GpuBatch enqueue(HostBatch& host, Upload& upload);
  void copy(const std::vector<Transfer::Copy>& copies, cudaMemcpyKind kind) const;
  void augment(const HostBatch& host, GpuBatch& batch);
  void release_finished();

  Feed& feed_;
  GpuAllocator& allocator_;
  const int device_;
  cudaStream_t stream_;
  const FloatType dtype_;
  const uint64_t batch_bytes_;
  const size_t steps_ahead_;
  double upload_seconds_ = 0;

  std::deque<Upload> uploads_;
  Event ready_;
  // How far the caller's stream had got at each of the last hand-overs.
  std::deque<Event> steps_;
  std::optional<GpuArena> arena_;
  Stopwatch since_memory_check_;
  GrowingBuffer staging_;
  GrowingBuffer scratch_;
};

}  // namespace ferry::detail
