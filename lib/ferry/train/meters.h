// What a run measures at each step without waiting for the device.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

#include <ferry/base/stopwatch.h>
#include <ferry/run/progress.h>
#include <ferry/tensor/gpu.h>

namespace ferry {

// Keeps each step's loss on the device until the host next logs. The host then adds them in
// order, so the sums do not depend on when it looked.
class LossMeter {
 public:
  void add(const at::Tensor& loss) {
    if (!pending_.defined()) pending_ = loss.new_empty({kCapacity});
    pending_.select(0, count_++).copy_(loss.reshape({}));
  }

  bool full() const { return count_ == kCapacity; }

  void move_into(Progress& progress) {
    if (count_ == 0) return;
    const at::Tensor losses = pending_.narrow(0, 0, count_).cpu().to(at::kDouble);
    for (const double loss : c10::ArrayRef(losses.const_data_ptr<double>(), count_)) {
      if (std::isfinite(loss)) {
        progress.current.loss_sum += loss;
        ++progress.current.loss_count;
        progress.non_finite_streak = 0;
      } else {
        ++progress.non_finite_streak;
      }
    }
    count_ = 0;
  }

 private:
  static constexpr int64_t kCapacity = 4096;
  at::Tensor pending_;
  int64_t count_ = 0;
};

// How long the device that trains stands idle for want of a batch.
class DataWaitMeter {
 public:
  explicit DataWaitMeter(at::Device device) {
    if (device.is_cuda()) gpu_.emplace();
  }

  void begin() { gpu_ ? gpu_->begin() : host_.restart(); }

  void end() {
    if (gpu_) return gpu_->end();
    seconds_ += host_.seconds();
  }

  double take_seconds() { return gpu_ ? gpu_->take_seconds() : std::exchange(seconds_, 0); }

 private:
  std::optional<StreamIdleClock> gpu_;
  Stopwatch host_;
  double seconds_ = 0;
};

}  // namespace ferry
