#pragma once

#include <cstdint>
#include <vector>

#include <ferry/doctor/gpu_limits.h>
#include <ferry/loader/device/gpu_allocator.h>

namespace ferry::detail {

// The GPU's tier of the cache. It grows in blocks, and never into the headroom, of which `needed`
// is the part that the run is known to use.
class GpuArena {
 public:
  struct Block {
    GpuBuffer memory;
    uint64_t bytes;

    bool holds(const uint8_t* address) const {
      return address >= memory.get() && address < memory.get() + bytes;
    }
  };

  GpuArena(GpuAllocator& allocator, int device, uint64_t ceiling, uint64_t needed);

  const std::vector<Block>& blocks() const { return blocks_; }
  uint64_t room() const { return unallocated_ + left_in_block_; }
  // Returns null when it is full, and from then on has no room.
  uint8_t* allocate(size_t bytes);

  // Whether it has blocks, while the model or another program has used up nearly all the headroom.
  bool is_in_the_way() const;
  // Parts with at least half of its memory, and takes no more.
  std::vector<Block> give_up_half();

 private:
  uint64_t memory_left() const;
  uint64_t spare() const;
  bool open_block(uint64_t at_least);

  GpuAllocator& allocator_;
  doctor::FreeGpuMemory free_;
  uint64_t headroom_;
  uint64_t unallocated_;
  uint64_t left_in_block_ = 0;
  std::vector<Block> blocks_;
};

}  // namespace ferry::detail
