#include <ferry/base/parallel.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

namespace ferry {

void visit_in_parallel(size_t count, size_t threads, const std::function<void(size_t)>& visit,
                       const std::function<void(size_t)>& show_progress) {
  std::atomic<size_t> next = 0;
  const auto work = [&next, count, visit] {
    try {
      for (size_t index = next++; index < count; index = next++) visit(index);
    } catch (...) {
      next = count;
      throw;
    }
  };
  std::vector<std::future<void>> workers(std::min(std::max<size_t>(threads, 1), count));
  for (std::future<void>& worker : workers) worker = std::async(std::launch::async, work);
  for (std::future<void>& worker : workers) {
    while (show_progress &&
           worker.wait_for(std::chrono::milliseconds(200)) == std::future_status::timeout) {
      show_progress(std::min(next.load(), count));
    }
    worker.get();
  }
}

}  // namespace ferry
