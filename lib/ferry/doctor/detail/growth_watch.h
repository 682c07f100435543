#pragma once

#include <cstdint>
#include <optional>

namespace ferry::doctor {

// Tells a leak from a cache that fills once and from memory that swings with each step: the
// lowest use in a window of time must set new highs again and again.
class GrowthWatch {
 public:
  struct Growth {
    uint64_t bytes;
    double seconds;
  };

  // Answers once, with the growth so far.
  std::optional<Growth> add(double seconds, uint64_t bytes);

 private:
  struct Point {
    double seconds;
    uint64_t bytes;
  };

  std::optional<Growth> close_window(Point lowest);

  std::optional<Point> window_;
  std::optional<Point> climb_start_;
  uint64_t high_ = 0;
  int rises_ = 0;
  int flat_windows_ = 0;
  bool answered_ = false;
};

}  // namespace ferry::doctor
