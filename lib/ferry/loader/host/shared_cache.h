#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include <ferry/data/dataset.h>
#include <ferry/loader/host/cached_sample.h>
#include <ferry/loader/host/detail/ram_arena.h>
#include <ferry/loader/host/mapped_memory.h>

namespace ferry::detail {

// What a loader has cached, kept for the next loader of the same samples. Loaders of different
// subsets of one dataset pass their samples on too. Any thread may use it.
class SharedCache {
 public:
  // The samples of one dataset that were prepared in one way.
  struct Shelf {
    std::mutex mutex;
    // The entries point into these.
    std::shared_ptr<RamArena> ram;
    std::vector<std::shared_ptr<uint8_t>> gpu_blocks;
    uint64_t gpu_bytes = 0;
    // A loader takes its own away while it lives.
    std::vector<CachedSample> entries;
    bool was_used = false;
  };

  std::shared_ptr<Shelf> shelf_for(const std::shared_ptr<const Dataset>& whole,
                                   const std::string& preparation) {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<Shelf>& shelf = shelves_[{whole, preparation}];
    if (!shelf) {
      shelf = std::make_shared<Shelf>();
      shelf->entries.resize(whole->size());
    }
    shelf->was_used = true;
    return shelf;
  }

  // Pinning is slow, so a loader gets the ring of an earlier one if their sizes are equal.
  std::shared_ptr<PinnableMemory> ring_memory(size_t bytes) {
    const std::lock_guard lock(mutex_);
    const auto is_idle = [](const auto& ring) { return ring.use_count() == 1; };
    for (const auto& ring : rings_) {
      if (is_idle(ring) && ring->size() == bytes) return ring;
    }
    // WSL allows too little pinned memory to keep rings of other sizes.
    std::erase_if(rings_, is_idle);
    return rings_.emplace_back(std::make_shared<PinnableMemory>(bytes));
  }

  // Frees what no loader has asked for since the last call.
  void drop_unused() {
    const std::lock_guard lock(mutex_);
    std::erase_if(shelves_,
                  [](auto& entry) { return !std::exchange(entry.second->was_used, false); });
  }

  // Returns whether there was anything to free.
  bool clear() {
    const std::lock_guard lock(mutex_);
    return !std::exchange(shelves_, {}).empty();
  }

 private:
  std::mutex mutex_;
  std::map<std::pair<std::shared_ptr<const Dataset>, std::string>, std::shared_ptr<Shelf>> shelves_;
  std::vector<std::shared_ptr<PinnableMemory>> rings_;
};

}  // namespace ferry::detail
