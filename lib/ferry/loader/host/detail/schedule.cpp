#include <ferry/loader/host/detail/schedule.h>

#include <fmt/core.h>

#include <algorithm>

#include <ferry/base/error.h>
#include <ferry/base/stopwatch.h>
#include <ferry/base/text.h>
#include <ferry/loader/host/detail/completion.h>

namespace ferry::detail {
namespace {

// A claim should take about this long: one sample that needs decoding, or a whole batch that is on
// the GPU already, for which waking a second thread would cost more than it saves.
constexpr double kClaimSeconds = 200e-6;

constexpr std::chrono::milliseconds kPollInterval{50};
constexpr std::chrono::seconds kPatienceAtExit{2};

}  // namespace

Schedule::Schedule(std::shared_ptr<const Dataset> dataset, const LoaderOptions& options,
                   Split split, Delivery delivery)
    : context(std::move(dataset), options, split, delivery),
      batches_per_epoch_(share_.count_batches(context.dataset->size(), options.batch_size, split)),
      slots_(context.ring.batch_count()),
      started_(split == Split::training),
      warming_(started_ && delivery == Delivery::planned && *options.prefetch > 0),
      times_{.workers = *options.workers},
      current_samples_(*options.workers) {
  for (Slot& slot : slots_) {
    context.ring.assign_head(slot, free_.size());
    free_.push_back(&slot);
  }
  for (auto& sample : current_samples_) sample = kNoSample;
}

Position Schedule::after(Position position) const {
  if (position.batch + 1 < batches_per_epoch_) return {position.epoch, position.batch + 1};
  return {position.epoch + 1, 0};
}

bool Schedule::may_claim_rows() const {
  if (!started_) return false;
  const bool must_open = open_.empty() || open_.back()->claimed == open_.back()->size;
  if (must_open && free_.empty()) return false;
  const auto ahead = static_cast<int>(open_.size()) - (must_open ? 0 : 1);
  // The next batch is made even without pages, since the one that has them may be needed first.
  if (ahead == 0 && (consumer_waits_ || *context.options.prefetch > 0)) return true;
  return ahead < *context.options.prefetch && context.ring.has_spare_pages();
}

bool Schedule::may_warm() const { return warming_ && next_to_warm_ < order_.size(); }

void Schedule::open_batch() {
  Slot& slot = *open_.emplace_back(free_.back());
  free_.pop_back();
  slot.position = std::exchange(next_to_open_, after(next_to_open_));
  slot.number = share_.number_of(slot.position.batch);
  slot.size = slot.claimed = slot.finished = 0;
  slot.abandoned = slot.is_large = false;
  slot.error = nullptr;
  slot.whole_jpeg_bytes = 0;
  const size_t first = slot.position.batch * context.options.batch_size;
  try {
    if (order_epoch_ != slot.position.epoch) {
      order_ = share_.samples_of(
          epoch_order(*context.dataset, context.options, context.split, slot.position.epoch),
          context.options.batch_size);
      order_epoch_ = slot.position.epoch;
      const CacheUse use = context.store.use();
      if (use.gpu + use.ram + use.gpu_files + use.ram_files < use.total) {
        context.dataset->will_read(std::span(order_).subspan(first));
      }
    }
    const size_t rows = std::min<size_t>(context.options.batch_size, order_.size() - first);
    slot.samples.assign(&order_[first], &order_[first] + rows);
    slot.placements.resize(rows);
    slot.jpegs.assign(rows, std::nullopt);
    slot.size = static_cast<int>(rows);
    next_to_warm_ = std::max(next_to_warm_, first + rows);
  } catch (...) {
    slot.error = std::current_exception();
  }
}

double Schedule::affordable_seconds() const {
  // Workers that keep up finish each new batch before the next one is taken.
  if (consumer_waits_ || taken_since_idle_ > 1) return 0;
  return pace_.seconds() * *context.options.workers / context.options.batch_size;
}

std::optional<Schedule::Claim> Schedule::claim(int rows) {
  if (!to_store_.empty()) {
    Slot* slot = to_store_.front();
    const Claim claim{Claim::Work::store, slot, slot->claimed++};
    if (slot->claimed == slot->size) to_store_.pop_front();
    return claim;
  }
  if (!may_claim_rows()) {
    if (!may_warm()) return std::nullopt;
    return Claim{.work = Claim::Work::warm, .sample = order_[next_to_warm_++]};
  }
  if (open_.empty() || open_.back()->claimed == open_.back()->size) open_batch();
  Slot* slot = open_.back();

  const Claim claim{.work = Claim::Work::fill,
                    .slot = slot,
                    .first = slot->claimed,
                    .count = std::min(rows, slot->size - slot->claimed),
                    .affordable_seconds = affordable_seconds()};
  slot->claimed += claim.count;
  return claim;
}

std::exception_ptr Schedule::run(const Claim& claim, SampleMaker& maker, int worker) {
  std::exception_ptr error;
  std::atomic<uint32_t>& current = current_samples_[worker];
  try {
    if (claim.work == Claim::Work::warm) {
      current = claim.sample;
      if (!maker.warm(claim.sample)) stop_warming();
    } else if (claim.work == Claim::Work::store) {
      const ReturnedImage& image = claim.slot->returned[claim.first];
      context.store.keep(image.sample, image.tier, image.pixels);
    } else {
      for (int row = claim.first; row < claim.first + claim.count && !quitting_; ++row) {
        current.store(claim.slot->samples[row], std::memory_order_relaxed);
        maker.fill(*claim.slot, row, claim.affordable_seconds);
      }
    }
  } catch (...) {
    error = std::current_exception();
  }
  current = kNoSample;
  return error;
}

void Schedule::settle(const Claim& claim, const std::exception_ptr& error) {
  ++claims_settled_;
  Slot* slot = claim.slot;
  // Outside a batch, a failure is left to come again when a batch needs that sample.
  if (claim.work == Claim::Work::warm) {
    if (error) warming_ = false;
    return;
  }
  slot->finished += claim.count;
  if (claim.work == Claim::Work::store) {
    if (slot->finished == slot->size) recycle(*slot);
    return;
  }
  if (error && !slot->error) {
    slot->error = error;
    slot->size = slot->claimed;
  }
  if (slot->abandoned && slot->finished == slot->claimed) recycle(*slot);
  if (consumer_waits_ && is_ready()) work_done_.notify_one();
}

void Schedule::work(int worker) {
  SampleMaker maker(context);
  int rows = 1;
  std::unique_lock lock(mutex_);
  while (!quitting_) {
    std::optional<Claim> mine = claim(rows);
    if (!mine) {
      if (is_ready()) taken_since_idle_ = 0;
      work_to_do_.wait(lock);
      continue;
    }
    // Each worker wakes the next, for as long as there is work to share.
    const bool wake_another = has_work();
    ++busy_workers_;
    lock.unlock();
    if (wake_another) work_to_do_.notify_one();

    const Stopwatch working;
    std::exception_ptr error = run(*mine, maker, worker);
    const double seconds = working.seconds();
    const double fitting = kClaimSeconds * mine->count / std::max(seconds, 1e-9);
    rows = static_cast<int>(std::clamp<double>(fitting, 1, std::min(2 * rows, 1 << 16)));

    lock.lock();
    const double reading = maker.take_reading_seconds();
    times_.reading += reading;
    times_.decoding += seconds - reading;
    settle(*mine, error);
    error = nullptr;
    if (--busy_workers_ == 0 && quitting_) work_done_.notify_one();
  }
}

bool Schedule::quit() {
  std::unique_lock lock(mutex_);
  quitting_ = true;
  work_to_do_.notify_all();
  return work_done_.wait_for(lock, kPatienceAtExit, [&] { return busy_workers_ == 0; });
}

void Schedule::recycle(Slot& slot) {
  context.ring.reclaim_pages(slot);
  slot.returned.clear();
  context.store.promise_gpu_room(-slot.promised_bytes.exchange(0));
  slot.large_image.reset();
  free_.push_back(&slot);
}

Position Schedule::position() const {
  const std::lock_guard lock(mutex_);
  return open_.empty() ? next_to_open_ : open_.front()->position;
}

void Schedule::restart_at(Position position) {
  for (Slot* slot : open_) {
    slot->abandoned = true;
    if (slot->finished == slot->claimed) recycle(*slot);
  }
  open_.clear();
  next_to_open_ = position;
  order_.clear();
  order_epoch_.reset();
  next_to_warm_ = 0;
}

void Schedule::share(Share share) {
  const int64_t batches =
      share.count_batches(context.dataset->size(), context.options.batch_size, context.split);
  const std::lock_guard lock(mutex_);
  if (std::exchange(share_, share) == share) return;
  batches_per_epoch_ = batches;
  restart_at({});
  started_ = context.split == Split::training;
  work_to_do_.notify_one();
}

void Schedule::seek(Position position) {
  const std::lock_guard lock(mutex_);
  if (position != (open_.empty() ? next_to_open_ : open_.front()->position)) restart_at(position);
  started_ = true;
  work_to_do_.notify_one();
}

void Schedule::replan() {
  const std::lock_guard lock(mutex_);
  restart_at(open_.empty() ? next_to_open_ : open_.front()->position);
  work_to_do_.notify_one();
}

bool Schedule::is_ready() const {
  return !open_.empty() && open_.front()->finished == open_.front()->size;
}

bool Schedule::ready() const {
  const std::lock_guard lock(mutex_);
  return is_ready() && !open_.front()->error && !open_.front()->is_large;
}

void Schedule::throw_stalled() const {
  std::string message =
      fmt::format("no image has been loaded for {}", human_duration(context.options.stall_seconds));
  for (const auto& current : current_samples_) {
    if (const uint32_t index = current; index != kNoSample) {
      message += fmt::format(": still waiting for {}", context.dataset->name(index));
      break;
    }
  }
  throw Error(message,
              "check that the data's drive still answers; if it is only slow, raise "
              "data.stall_seconds");
}

void Schedule::wait_until_ready(std::unique_lock<std::mutex>& lock,
                                const std::function<void()>& poll) {
  const Stopwatch waiting;
  started_ = consumer_waits_ = true;
  work_to_do_.notify_one();
  try {
    // Polls are counted instead of timed, so that a PC waking from sleep is no stall.
    std::chrono::duration<double> idle{0};
    uint64_t settled = claims_settled_;
    while (!work_done_.wait_for(lock, kPollInterval, [&] { return is_ready(); })) {
      lock.unlock();
      poll();
      lock.lock();
      idle += kPollInterval;
      if (std::exchange(settled, claims_settled_) != claims_settled_) idle = {};
      if (idle.count() >= context.options.stall_seconds) throw_stalled();
    }
  } catch (...) {
    if (!lock) lock.lock();
    consumer_waits_ = false;
    throw;
  }
  consumer_waits_ = false;
  times_.waiting += waiting.seconds();
}

HostBatch& Schedule::take(const std::function<void()>& poll) {
  std::unique_lock lock(mutex_);
  pace_.note_asked();
  if (!is_ready()) wait_until_ready(lock, poll);
  pace_.note_given();
  Slot& slot = *open_.front();
  // The slot stays, so that asking again fails again rather than skipping a batch.
  if (slot.error) std::rethrow_exception(slot.error);
  if (slot.is_large) {
    // This thread loads it, so that memory holds only one such image at a time.
    lock.unlock();
    SampleMaker::load_large_image(context, slot);
    lock.lock();
  }
  open_.pop_front();
  taken_since_idle_ = std::min(taken_since_idle_ + 1, 2);
  const bool wake = may_claim_rows();
  lock.unlock();
  if (wake) work_to_do_.notify_one();
  if (!slot.is_large) complete_batch(context, slot);
  return slot;
}

void Schedule::release(HostBatch& batch) {
  std::unique_lock lock(mutex_);
  const bool had_work = has_work();
  auto& slot = static_cast<Slot&>(batch);
  if (slot.returned.empty()) {
    recycle(slot);
  } else {
    slot.size = static_cast<int>(slot.returned.size());
    slot.claimed = slot.finished = 0;
    to_store_.push_back(&slot);
  }
  const bool wake = !had_work && has_work();
  lock.unlock();
  if (wake) work_to_do_.notify_one();
}

void Schedule::stop_warming() { warming_ = false; }

LoaderTimes Schedule::times() const {
  const std::lock_guard lock(mutex_);
  return times_;
}

}  // namespace ferry::detail
