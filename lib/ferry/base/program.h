#pragma once

#include <functional>

namespace ferry {

/// The body of a `main`: returns what `body` does, or prints what it threw and returns 2 for
/// wrong input, 128 + n after signal n, and 1 for any other failure.
int run_program(const std::function<int()>& body) noexcept;

}  // namespace ferry
