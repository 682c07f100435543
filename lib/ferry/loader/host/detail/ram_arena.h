#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>

namespace ferry::detail {

// Hands out RAM from large blocks, within a budget. A block is freed with the last of its pieces,
// all of which must go before the arena does.
class RamArena {
 public:
  // The budget is half of the memory available at the first use, or `ceiling` if that is less.
  explicit RamArena(uint64_t ceiling) : ceiling_(ceiling) {}

  bool has_room(size_t bytes);
  // In all, though perhaps not in one piece.
  uint64_t room();
  // It is aligned for any type, and null when there is no room.
  std::shared_ptr<uint8_t> allocate(size_t bytes);

  uint64_t budget();
  uint64_t used() const { return used_; }
  // From now on, it hands out nothing.
  void close();

 private:
  uint64_t budget_locked();
  bool open_block(size_t at_least);

  std::atomic<uint64_t> used_ = 0;
  std::mutex mutex_;
  uint64_t ceiling_;
  std::optional<uint64_t> budget_;
  std::shared_ptr<uint8_t> block_;
  size_t block_size_ = 0;
  size_t block_used_ = 0;
};

}  // namespace ferry::detail
