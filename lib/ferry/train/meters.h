// What a run measures at each step without waiting for the device.
#pragma once

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include <ferry/base/stopwatch.h>
#include <ferry/dist/packet.h>
#include <ferry/dist/ranks.h>
#include <ferry/run/progress.h>
#include <ferry/tensor/gpu.h>

namespace ferry {

// Keeps each step's loss on the device until the host next logs. The host then adds them in
// order, so the sums do not depend on when it looked.
class LossMeter {
 public:
  void add(const at::Tensor& loss, int64_t samples) {
    samples_ += samples;
    if (!pending_.defined()) pending_ = loss.new_empty({kCapacity});
    pending_.select(0, count_++).copy_(loss.reshape({}));
  }

  bool full() const { return count_ == kCapacity; }

  // A step's loss is the mean of the ranks', and its samples are theirs together.
  void move_into(Progress& progress, Ranks& ranks) {
    if (count_ == 0) return;
    const at::Tensor own = pending_.narrow(0, 0, count_).cpu().to(at::kDouble);
    const auto* first = own.const_data_ptr<double>();
    const std::string packet = pack(std::exchange(samples_, 0), std::vector(first, first + count_));
    // Gloo's own sum would add the ranks in an order that depends on `count_`.
    std::vector<double> sums(count_);
    for (const std::string& bytes : ranks.gather(packet)) {
      PacketReader rank(bytes);
      progress.current.samples += rank.get<int64_t>();
      std::ranges::transform(sums, rank.get<std::vector<double>>(), sums.begin(), std::plus());
    }
    for (const double sum : sums) {
      const double loss = sum / ranks.size();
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
  int64_t samples_ = 0;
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

  // The longest of any rank, since the others wait for that one.
  double take_seconds(Ranks& ranks) {
    const double own = gpu_ ? gpu_->take_seconds() : std::exchange(seconds_, 0);
    std::array<int64_t, 1> nanoseconds{std::llround(own * 1e9)};
    ranks.max(nanoseconds);
    return static_cast<double>(nanoseconds[0]) / 1e9;
  }

 private:
  std::optional<StreamIdleClock> gpu_;
  Stopwatch host_;
  double seconds_ = 0;
};

}  // namespace ferry
