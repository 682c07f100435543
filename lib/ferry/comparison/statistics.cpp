#include <ferry/comparison/statistics.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace ferry {

double mean_of(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double variance_of(const std::vector<double>& values) {
  if (values.size() < 2) return NAN;
  const double mean = mean_of(values);
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return squares / static_cast<double>(values.size() - 1);
}

// With t = sqrt(degrees) * tan(angle), the angle's density is cos(angle)^(degrees - 1).
double standard_errors_for_95(double degrees_of_freedom) {
  constexpr int kSlices = 20'000;
  constexpr double kSlice = std::numbers::pi / 2 / kSlices;
  std::vector<double> areas{0};
  for (int slice = 0; slice < kSlices; ++slice) {
    areas.push_back(areas.back() +
                    std::pow(std::cos((slice + 0.5) * kSlice), degrees_of_freedom - 1));
  }
  const double wanted = 0.95 * areas.back();
  const auto above = std::ranges::lower_bound(areas, wanted);
  const double slices =
      static_cast<double>(above - areas.begin()) - (*above - wanted) / (*above - above[-1]);
  return std::sqrt(degrees_of_freedom) * std::tan(slices * kSlice);
}

}  // namespace ferry
