#include <ferry/train/sliding_window.h>

#include <algorithm>

namespace ferry {
namespace {

// Evenly spread, the first at 0 and the last flush with the end.
std::vector<int64_t> window_starts(int64_t length, int64_t window) {
  const int64_t room = length - window;
  if (room <= 0) return {0};
  const int64_t stride = window - window / 4;
  const int64_t moves = (room + stride - 1) / stride;
  std::vector<int64_t> starts;
  for (int64_t move = 0; move <= moves; ++move) starts.push_back(room * move / moves);
  return starts;
}

}  // namespace

at::Tensor segment_in_windows(const Model& model, const at::Tensor& images, int64_t window) {
  const int64_t height = images.size(2);
  const int64_t width = images.size(3);
  if (std::max(height, width) <= window) return model.forward(images);

  at::Tensor sums;
  const at::Tensor visits = images.new_zeros({1, 1, height, width}, at::kFloat);
  for (const int64_t top : window_starts(height, window)) {
    for (const int64_t left : window_starts(width, window)) {
      const auto square = [&](const at::Tensor& whole) {
        return whole.slice(2, top, top + window).slice(3, left, left + window);
      };
      const at::Tensor scores =
          model.forward(square(images).contiguous(at::MemoryFormat::ChannelsLast));
      if (!sums.defined()) {
        sums =
            visits.new_zeros({images.size(0), height, width, scores.size(1)}).permute({0, 3, 1, 2});
      }
      square(sums).add_(scores);
      square(visits).add_(1);
    }
  }
  return sums.div_(visits);
}

}  // namespace ferry
