// What must happen on the GPU before a planned batch's kernels can run.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include <ferry/loader/host/host_batch.h>

namespace ferry {

// Every piece is aligned for any type.
class DeviceMemory {
 public:
  virtual ~DeviceMemory() = default;

  // Returns a piece of the cache, or null if it is full.
  virtual uint8_t* keep(size_t bytes) = 0;
  // Each of these is called at most once a batch, and may return the same memory for the next.
  virtual uint8_t* staging(size_t bytes) = 0;
  virtual uint8_t* scratch(size_t bytes) = 0;
};

// The steps are done in this order, on one stream.
struct Transfer {
  struct Copy {
    void* target;
    const void* source;
    size_t bytes;
  };

  // Rounds use the same scratch memory in turn, so that large photos need only a little.
  struct Round {
    std::vector<Copy> uploads;
    jpeg::JobList jobs;
  };

  std::vector<Copy> uploads;
  std::vector<Round> rounds;
  std::vector<Copy> downloads;

  // What the cache will then have on the GPU, and what the batch's pages will have for the host.
  std::vector<std::pair<uint32_t, CachedSample>> kept;
  std::vector<ReturnedImage> returned;
};

namespace detail {

class Ring;

// Also points the batch's plans at the places of their pixels.
Transfer plan_transfer(HostBatch& batch, Ring& ring, DeviceMemory& memory);

}  // namespace detail
}  // namespace ferry
