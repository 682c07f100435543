#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include <ferry/dist/detail/lifeline.h>
#include <ferry/dist/detail/rendezvous.h>

namespace ferry::detail {

// One rank's connections to the others, from the meeting to the farewell. Nothing here waits for a
// rank that is gone: it throws what the lifeline knows.
class Link {
 public:
  explicit Link(const Placement& placement);
  ~Link();

  // The transfer's `wait` returns true, or throws.
  std::unique_ptr<Transfer> start(Collective what, const at::Tensor& tensor, bool by_nccl);
  int64_t started() const { return started_; }

  void connect_nccl(int card);
  Backend* nccl() const { return nccl_.get(); }
  int nccl_card() const { return nccl_card_; }

  void throw_if_broken();
  void report(const Failure& failure) { lifeline_.report(failure); }

  // All ranks have thrown the same, after the latest collective.
  void mark_shared_failure() { shared_failure_at_ = started_; }
  bool has_shared_failure() const { return shared_failure_at_ == started_; }

 private:
  class WatchedTransfer;

  std::shared_ptr<Backend> connect(const char* name, const char* hint,
                                   std::function<std::shared_ptr<Backend>()> work);
  [[noreturn]] void explain(const std::string& problem, const char* hint);
  void abort_nccl();

  const bool one_host_;
  LocalRanks children_;
  Meeting meeting_;
  std::shared_ptr<Backend> gloo_;
  std::mutex nccl_mutex_;
  std::shared_ptr<Backend> nccl_;
  int nccl_card_ = -1;
  std::atomic<int64_t> started_ = 0;
  int64_t shared_failure_at_ = -1;
  // Last, because its thread uses the rest.
  Lifeline lifeline_;
};

}  // namespace ferry::detail
