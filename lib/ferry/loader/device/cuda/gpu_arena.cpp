#include <ferry/loader/device/cuda/gpu_arena.h>

#include <ATen/ops/empty.h>

#include <algorithm>

#include <ferry/loader/host/mapped_memory.h>
#include <ferry/tensor/gpu.h>

namespace ferry::detail {
namespace {

constexpr uint64_t kLeastHeadroom = 512 << 20;
constexpr uint64_t kFirstBlockBytes = 16 << 20;

}  // namespace

at::Tensor allocate_bytes(size_t bytes, at::Device device) {
  return at::empty({static_cast<int64_t>(bytes)}, at::TensorOptions(at::kByte).device(device));
}

GpuArena::GpuArena(at::Device device, uint64_t ceiling, uint64_t needed)
    : device_(device),
      free_(device.index()),
      headroom_(needed + std::max(kLeastHeadroom, memory_left() / 8)),
      unallocated_(std::min(ceiling, spare())) {}

uint64_t GpuArena::memory_left() const { return free_.at_most(gpu_memory_left(device_)); }

uint64_t GpuArena::spare() const { return std::max(memory_left(), headroom_) - headroom_; }

uint8_t* GpuArena::allocate(size_t bytes) {
  bytes = aligned(bytes);
  if (bytes > left_in_block_ && !open_block(bytes)) {
    unallocated_ = left_in_block_ = 0;
    return nullptr;
  }
  const at::Tensor& block = blocks_.back();
  return block.data_ptr<uint8_t>() + block.nbytes() -
         std::exchange(left_in_block_, left_in_block_ - bytes);
}

bool GpuArena::open_block(uint64_t at_least) {
  const uint64_t wanted = kFirstBlockBytes << std::min<size_t>(blocks_.size(), 4);
  const uint64_t bytes = std::min({std::max(wanted, at_least), unallocated_, spare()});
  if (bytes < at_least) return false;
  try {
    blocks_.push_back(allocate_bytes(bytes, device_));
  } catch (const c10::OutOfMemoryError&) {
    return false;
  }
  unallocated_ -= bytes;
  left_in_block_ = bytes;
  return true;
}

bool GpuArena::is_in_the_way() const {
  return !blocks_.empty() && memory_left() < kLeastHeadroom / 4;
}

std::vector<at::Tensor> GpuArena::give_up_half() {
  unallocated_ = left_in_block_ = 0;
  uint64_t held = 0;
  for (const at::Tensor& block : blocks_) held += block.nbytes();
  std::vector<at::Tensor> given;
  for (uint64_t bytes = 0; 2 * bytes < held; blocks_.pop_back()) {
    bytes += given.emplace_back(blocks_.back()).nbytes();
  }
  return given;
}

}  // namespace ferry::detail
