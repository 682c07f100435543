#include <ferry/doctor/detail/growth_watch.h>

#include <algorithm>

namespace ferry::doctor {
namespace {

constexpr double kWindowSeconds = 20;
constexpr uint64_t kLeastRise = 1 << 20;
constexpr int kRisesOfALeak = 5;
constexpr uint64_t kLeastGrowth = 256 << 20;
// A leak of one block an epoch rises in steps, with flat windows between them.
constexpr int kFlatWindowsThatEndAClimb = 15;

}  // namespace

std::optional<GrowthWatch::Growth> GrowthWatch::add(double seconds, uint64_t bytes) {
  std::optional<Growth> growth;
  if (window_ && seconds - window_->seconds >= kWindowSeconds) {
    growth = close_window(*window_);
    window_.reset();
  }
  if (!window_) window_ = Point{seconds, bytes};
  window_->bytes = std::min(window_->bytes, bytes);
  return growth;
}

std::optional<GrowthWatch::Growth> GrowthWatch::close_window(Point lowest) {
  if (climb_start_ && lowest.bytes >= high_ + kLeastRise) {
    high_ = lowest.bytes;
    ++rises_;
    flat_windows_ = 0;
  } else if (!climb_start_ || ++flat_windows_ >= kFlatWindowsThatEndAClimb) {
    climb_start_ = lowest;
    high_ = lowest.bytes;
    rises_ = flat_windows_ = 0;
  }
  const uint64_t grown = high_ - climb_start_->bytes;
  if (answered_ || rises_ < kRisesOfALeak || grown < kLeastGrowth) return std::nullopt;
  answered_ = true;
  return Growth{grown, lowest.seconds - climb_start_->seconds};
}

}  // namespace ferry::doctor
