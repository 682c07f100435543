// A cache takes the GPU memory that the model has left. This is how the model gets it back.
#pragma once

#include <cstdint>
#include <functional>
#include <thread>

namespace ferry::detail {

// While it lives, `reclaim_gpu_memory` on the thread that made it calls `give_back`, which returns
// how many bytes it freed.
class Reclaimable {
 public:
  explicit Reclaimable(std::function<uint64_t()> give_back);
  ~Reclaimable();
  Reclaimable(const Reclaimable&) = delete;
  Reclaimable& operator=(const Reclaimable&) = delete;

 private:
  friend bool reclaim_gpu_memory();

  std::function<uint64_t()> give_back_;
  std::thread::id thread_ = std::this_thread::get_id();
};

// Returns whether any memory was freed, so that what ran out of it is worth another try.
bool reclaim_gpu_memory();

}  // namespace ferry::detail
