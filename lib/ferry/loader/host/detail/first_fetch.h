#pragma once

#include <atomic>

namespace ferry::detail {

// Two workers can want one sample at once, since they run ahead into the next epoch. This guard
// makes the second wait for the first, and so find the sample in the cache. Only a sample's first
// fetch is waited for, so that samples which no cache keeps are still read in parallel.
class FirstFetch {
 public:
  enum class State { not_started, running, done };

  explicit FirstFetch(std::atomic<State>& state) : state_(state) {
    State seen = state_;
    is_first_ = seen == State::not_started && state_.compare_exchange_strong(seen, State::running);
    if (seen == State::running) state_.wait(State::running);
  }
  ~FirstFetch() {
    if (!is_first_) return;
    state_ = State::done;
    state_.notify_all();
  }
  FirstFetch(const FirstFetch&) = delete;
  FirstFetch& operator=(const FirstFetch&) = delete;

 private:
  std::atomic<State>& state_;
  bool is_first_;
};

}  // namespace ferry::detail
