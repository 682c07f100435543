#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>

#include <ferry/loader/host/detail/pace.h>
#include <ferry/loader/host/detail/sample_maker.h>
#include <ferry/loader/host/sampler.h>

namespace ferry::detail {

// Decides which worker makes which samples, and when a batch is whole. Workers claim runs of rows
// from the oldest unclaimed batch, so that all of them serve the batch that is needed next.
class Schedule {
 public:
  // `options` are fitted, and their `workers` and `prefetch` set.
  Schedule(std::shared_ptr<const Dataset> dataset, const LoaderOptions& options, Split split,
           Delivery delivery);

  // The body of a worker's thread; returns after `quit`.
  void work(int worker);
  // Returns whether every worker had left its sample within a few seconds.
  bool quit();

  // As Feed has them.
  int64_t batches_per_epoch() const { return batches_per_epoch_; }
  void share(Share share);
  Position position() const;
  void seek(Position position);
  void replan();
  bool ready() const;
  HostBatch& take(const std::function<void()>& poll);
  void release(HostBatch& batch);
  void stop_warming();
  LoaderTimes times() const;

  FeedContext context;

 private:
  struct Slot : HostBatch {
    int claimed = 0;
    int finished = 0;
    bool abandoned = false;
    std::exception_ptr error;
  };

  struct Claim {
    // To fill rows of a batch, to store images that came back with one, or to warm a sample.
    enum class Work { fill, store, warm };

    Work work;
    Slot* slot = nullptr;
    int first = 0;
    int count = 1;
    uint32_t sample = 0;
    double affordable_seconds = 0;
  };

  // These need the lock.
  Position after(Position position) const;
  bool may_claim_rows() const;
  bool may_warm() const;
  bool has_work() const { return !to_store_.empty() || may_claim_rows() || may_warm(); }
  double affordable_seconds() const;
  std::optional<Claim> claim(int rows);
  void open_batch();
  void restart_at(Position position);
  void settle(const Claim& claim, const std::exception_ptr& error);
  void recycle(Slot& slot);
  bool is_ready() const;
  void wait_until_ready(std::unique_lock<std::mutex>& lock, const std::function<void()>& poll);
  [[noreturn]] void throw_stalled() const;

  std::exception_ptr run(const Claim& claim, SampleMaker& maker, int worker);

  mutable std::mutex mutex_;
  std::condition_variable work_to_do_;
  std::condition_variable work_done_;

  Share share_;
  int64_t batches_per_epoch_;
  std::vector<Slot> slots_;
  std::vector<Slot*> free_;
  // Opened and not yet taken, oldest first.
  std::deque<Slot*> open_;
  // Released, with images that no worker has claimed yet.
  std::deque<Slot*> to_store_;
  Position next_to_open_;
  // Of this process's share alone.
  std::vector<uint32_t> order_;
  std::optional<int64_t> order_epoch_;

  bool started_;
  bool consumer_waits_ = false;
  // How many batches have been taken since a worker last found nothing to do.
  int taken_since_idle_ = 2;
  Pace pace_;
  std::atomic<bool> warming_;
  size_t next_to_warm_ = 0;
  std::atomic<bool> quitting_ = false;
  int busy_workers_ = 0;
  uint64_t claims_settled_ = 0;
  LoaderTimes times_;
  // The sample that each worker is on, for the message about a stall.
  std::vector<std::atomic<uint32_t>> current_samples_;
};

}  // namespace ferry::detail
