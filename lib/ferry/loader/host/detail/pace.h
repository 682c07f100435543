#pragma once

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>

#include <ferry/base/stopwatch.h>

namespace ferry::detail {

// How long the consumer has lately spent on a batch, apart from waiting for it.
class Pace {
 public:
  void note_asked() {
    if (since_given_) intervals_[count_++ % intervals_.size()] = since_given_->seconds();
  }
  void note_given() { since_given_.emplace(); }

  // It is 0 at first. The longest interval is left out, since it may hold a validation.
  double seconds() const {
    const double sum = std::accumulate(intervals_.begin(), intervals_.end(), 0.0);
    return (sum - std::ranges::max(intervals_)) / static_cast<double>(intervals_.size() - 1);
  }

 private:
  std::optional<Stopwatch> since_given_;
  std::array<double, 8> intervals_{};
  size_t count_ = 0;
};

}  // namespace ferry::detail
