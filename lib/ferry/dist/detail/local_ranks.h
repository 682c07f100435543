#pragma once

#include <chrono>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

namespace ferry::detail {

// The copies of this program that rank 0 starts as the other ranks. They share its terminal, so
// Ctrl-C reaches each once. Those still running when this goes are given a moment, then killed.
class LocalRanks {
 public:
  LocalRanks() = default;
  ~LocalRanks();

  void start(int size, int port);

  // "was killed by signal 9 (Killed)"; nothing for a rank that still runs after `patience`, or
  // that was not started here. May be called from any thread.
  std::optional<std::string> ending_of(int rank, std::chrono::milliseconds patience = {});

  // However long they take. Warns of those that fail.
  void wait();

 private:
  struct Child {
    int pid = 0;
    std::optional<int> status;
  };

  std::optional<int> status_of(Child& child, std::chrono::milliseconds patience);

  std::mutex mutex_;
  // From rank 1 on.
  std::vector<Child> children_;
};

}  // namespace ferry::detail
