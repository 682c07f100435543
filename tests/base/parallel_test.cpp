#include <atomic>
#include <optional>
#include <thread>

#include <ferry/base/error.h>
#include <ferry/base/parallel.h>

#include "support/test.h"

using namespace ferry;

TEST_CASE("each index is visited once, and no two threads share a visitor") {
  const size_t count = GENERATE(0, 1, 1000);
  std::vector<std::atomic<int>> visits(count);
  std::atomic<bool> is_shared = false;
  visit_in_parallel(count, GENERATE(0, 7),
                    [&, owner = std::optional<std::thread::id>()](size_t index) mutable {
                      if (!owner) owner = std::this_thread::get_id();
                      if (owner != std::this_thread::get_id()) is_shared = true;
                      ++visits[index];
                    });
  CHECK(std::ranges::all_of(visits, [](int times) { return times == 1; }));
  CHECK_FALSE(is_shared);
}

TEST_CASE("an error in one thread stops the others, and reaches the caller") {
  const auto visit = [](size_t index) {
    if (index == 5) throw InputError("the sixth is bad");
  };
  CHECK_CONTAINS(test::input_error_of([&] { visit_in_parallel(SIZE_MAX / 2, 4, visit); }), "sixth");
}
