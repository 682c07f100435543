#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include <ferry/dist/detail/failure.h>
#include <ferry/dist/detail/local_ranks.h>
#include <ferry/dist/detail/socket.h>

namespace ferry::detail {

// Tells every rank at once when another has died, failed or left, through connections to rank 0
// that carry nothing else. c10d cannot: Gloo does not say who is gone, and NCCL inside a CUDA graph
// waits for ever. Every method may be called from any thread.
class Lifeline {
 public:
  // `lines` are a Meeting's. `on_failure` is called once, on any thread.
  Lifeline(int rank, int size, std::vector<Socket> lines, LocalRanks& children,
           std::function<void()> on_failure);
  ~Lifeline();

  // The first that any rank had, waiting this long for one.
  std::optional<Failure> failure(std::chrono::milliseconds patience = {});
  void report(const Failure& failure);

  // A rank that left without taking part in that collective, counted from 1.
  std::optional<int> absent_from(int64_t collective);
  // Returns true once all have left, and false after a failure.
  bool leave(int64_t collectives);

 private:
  void listen();
  void hear(int from, const std::optional<std::string>& message);
  // These need the lock.
  void note_failure(const Failure& failure);
  void note_departure(int rank, int64_t collectives);
  void tell_others(const std::string& message) const;

  const int rank_;
  const int size_;
  const std::vector<Socket> lines_;
  LocalRanks& children_;
  const std::function<void()> on_failure_;

  std::mutex mutex_;
  std::condition_variable news_;
  std::optional<Failure> failure_;
  // How many collectives each had started when it left.
  std::map<int, int64_t> departures_;
  bool closing_ = false;
  std::thread listener_;
};

}  // namespace ferry::detail
