#include <ferry/loader/device/gpu_arena.h>

#include <algorithm>
#include <utility>

#include <ferry/loader/host/mapped_memory.h>

namespace ferry::detail {
namespace {

constexpr uint64_t kLeastHeadroom = 512 << 20;
constexpr uint64_t kFirstBlockBytes = 16 << 20;

}  // namespace

GpuArena::GpuArena(GpuAllocator& allocator, int device, uint64_t ceiling, uint64_t needed)
    : allocator_(allocator),
      free_(device),
      headroom_(needed + std::max(kLeastHeadroom, memory_left() / 8)),
      unallocated_(std::min(ceiling, spare())) {}

uint64_t GpuArena::memory_left() const { return free_.at_most(allocator_.memory_left()); }

uint64_t GpuArena::spare() const { return std::max(memory_left(), headroom_) - headroom_; }

uint8_t* GpuArena::allocate(size_t bytes) {
  bytes = aligned(bytes);
  if (bytes > left_in_block_ && !open_block(bytes)) {
    unallocated_ = left_in_block_ = 0;
    return nullptr;
  }
  const Block& block = blocks_.back();
  return block.memory.get() + block.bytes - std::exchange(left_in_block_, left_in_block_ - bytes);
}

bool GpuArena::open_block(uint64_t at_least) {
  const uint64_t wanted = kFirstBlockBytes << std::min<size_t>(blocks_.size(), 4);
  const uint64_t bytes = std::min({std::max(wanted, at_least), unallocated_, spare()});
  if (bytes < at_least) return false;
  GpuBuffer memory = allocator_.try_allocate(bytes);
  if (!memory) return false;
  blocks_.push_back({std::move(memory), bytes});
  unallocated_ -= bytes;
  left_in_block_ = bytes;
  return true;
}

bool GpuArena::is_in_the_way() const {
  return !blocks_.empty() && memory_left() < kLeastHeadroom / 4;
}

std::vector<GpuArena::Block> GpuArena::give_up_half() {
  unallocated_ = left_in_block_ = 0;
  uint64_t held = 0;
  for (const Block& block : blocks_) held += block.bytes;
  std::vector<Block> given;
  for (uint64_t bytes = 0; 2 * bytes < held; blocks_.pop_back()) {
    bytes += given.emplace_back(blocks_.back()).bytes;
  }
  return given;
}

}  // namespace ferry::detail
