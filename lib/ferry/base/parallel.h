#pragma once

#include <cstddef>
#include <functional>

namespace ferry {

// Calls `visit` once with each index below `count`. Each thread has its own copy of it, and so of
// any buffers that it holds. An exception ends the visits, and is thrown here. Meanwhile this
// thread calls `show_progress` several times a second, with the number of visits begun.
void visit_in_parallel(size_t count, size_t threads, const std::function<void(size_t)>& visit,
                       const std::function<void(size_t)>& show_progress = {});

}  // namespace ferry
