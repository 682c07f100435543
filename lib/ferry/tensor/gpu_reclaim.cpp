#include <ferry/tensor/gpu_reclaim.h>

#include <mutex>
#include <vector>

namespace ferry::detail {
namespace {

struct Reclaimables {
  std::mutex mutex;
  std::vector<Reclaimable*> all;
};

// It is never destroyed, since a loader may outlive any static object.
Reclaimables& reclaimables() {
  static auto* const list = new Reclaimables;
  return *list;
}

}  // namespace

Reclaimable::Reclaimable(std::function<uint64_t()> give_back) : give_back_(std::move(give_back)) {
  const std::lock_guard lock(reclaimables().mutex);
  reclaimables().all.push_back(this);
}

Reclaimable::~Reclaimable() {
  const std::lock_guard lock(reclaimables().mutex);
  std::erase(reclaimables().all, this);
}

bool reclaim_gpu_memory() {
  const std::lock_guard lock(reclaimables().mutex);
  uint64_t freed = 0;
  for (const Reclaimable* cache : reclaimables().all) {
    if (cache->thread_ == std::this_thread::get_id()) freed += cache->give_back_();
  }
  return freed > 0;
}

}  // namespace ferry::detail
