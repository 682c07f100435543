#include <ferry/loader/host/detail/ram_arena.h>

#include <algorithm>

#include <ferry/loader/host/mapped_memory.h>
#include <ferry/platform/resources.h>

namespace ferry::detail {
namespace {

constexpr uint64_t kBlockBytes = 32 << 20;

// CUDA, the model and other programs may have grown since the budget was set.
bool machine_can_spare(uint64_t bytes) {
  const Memory memory = read_memory();
  const uint64_t reserve = std::min(memory.limit() / 4, uint64_t{3} << 30);
  return memory.available >= reserve + bytes;
}

}  // namespace

uint64_t RamArena::budget_locked() {
  if (!budget_) budget_ = ceiling_ == 0 ? 0 : std::min(ceiling_, read_memory().available / 2);
  return *budget_;
}

uint64_t RamArena::budget() {
  const std::lock_guard lock(mutex_);
  return budget_locked();
}

bool RamArena::has_room(size_t bytes) {
  const std::lock_guard lock(mutex_);
  return block_used_ + bytes <= block_size_ || used_ + bytes <= budget_locked();
}

uint64_t RamArena::room() {
  const std::lock_guard lock(mutex_);
  return block_size_ - block_used_ + budget_locked() - std::min<uint64_t>(*budget_, used_);
}

bool RamArena::open_block(size_t at_least) {
  if (used_ + at_least > budget_locked()) return false;
  const size_t bytes = std::max(at_least, std::min(kBlockBytes, *budget_ - used_));
  std::shared_ptr<MappedMemory> memory;
  try {
    if (machine_can_spare(bytes)) memory = std::make_shared<MappedMemory>(bytes);
  } catch (const std::bad_alloc&) {
    memory = nullptr;
  }
  if (!memory) {
    budget_ = used_;
    return false;
  }
  used_ += bytes;
  block_ = {memory->data(), [this, memory](uint8_t* /*data*/) { used_ -= memory->size(); }};
  block_size_ = bytes;
  block_used_ = 0;
  return true;
}

std::shared_ptr<uint8_t> RamArena::allocate(size_t bytes) {
  const std::lock_guard lock(mutex_);
  if (block_used_ + bytes > block_size_ && !open_block(bytes)) return nullptr;
  uint8_t* piece = block_.get() + block_used_;
  block_used_ = std::min(block_size_, block_used_ + aligned(bytes));
  return {block_, piece};
}

void RamArena::close() {
  const std::lock_guard lock(mutex_);
  budget_ = 0;
  block_ = nullptr;
  block_size_ = block_used_ = 0;
}

}  // namespace ferry::detail
