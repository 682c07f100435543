#include <ferry/report/chart.h>

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include <ferry/report/html.h>

namespace ferry::report {
namespace {

// The plot's edges within a picture of 520 x 200.
constexpr double kLeft = 54;
constexpr double kRight = 508;
constexpr double kTop = 10;
constexpr double kBottom = 176;
// With more epochs, the dots would run together.
constexpr size_t kMostDots = 60;
// Beyond it a figure is as good as infinite, and a scale for it would overflow.
constexpr double kLargestDrawn = 1e100;

bool is_drawn(double value) { return std::abs(value) < kLargestDrawn; }

// 1, 2 or 5 times a power of ten.
double round_step(double at_least) {
  const double power = std::pow(10, std::floor(std::log10(at_least)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power >= at_least * 0.999) return factor * power;
  }
  return 10 * power;
}

struct Scale {
  double low = 0;
  double step = 1;
  int steps = 1;
  size_t epochs = 1;

  double x(size_t epoch) const {
    const double share = epochs > 1 ? (epoch - 1.0) / (epochs - 1.0) : 0.5;
    return std::lerp(kLeft + 8, kRight - 8, share);
  }
  double y(double value) const { return std::lerp(kBottom, kTop, (value - low) / (step * steps)); }
};

Scale scale_for(const Chart& chart, double low, double high, size_t epochs) {
  if (chart.from_zero) low = std::min(low, 0.0);
  const double least_span = chart.fractions ? 0.005 : std::max(std::abs(high) * 0.01, 1e-12);
  Scale scale{.step = round_step(std::max(high - low, least_span) / 5), .epochs = epochs};
  scale.low = std::floor(low / scale.step + 1e-9) * scale.step;
  if (chart.fractions) scale.low = std::min(scale.low, 1 - scale.step);
  scale.steps = std::max(1, static_cast<int>(std::ceil((high - scale.low) / scale.step - 1e-9)));
  return scale;
}

std::string axes(const Chart& chart, const Scale& scale) {
  std::string svg;
  for (int tick = 0; tick <= scale.steps; ++tick) {
    const double value = scale.low + tick * scale.step;
    svg += fmt::format(
        R"(<path class="grid" d="M{0} {1:.1f}H{2}"/><text x="{3}" y="{1:.1f}" dy="4" text-anchor="end">{4}</text>)",
        kLeft, scale.y(value), kRight, kLeft - 6,
        chart.fractions ? percent(value, scale.step < 0.0099 ? 1 : 0) : short_number(value));
  }
  const auto stride =
      static_cast<size_t>(std::lround(round_step(std::max(scale.epochs / 10.0, 1.0))));
  for (size_t epoch = stride; epoch <= scale.epochs; epoch += stride) {
    svg += fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{}</text>)", scale.x(epoch),
                       kBottom + 17, epoch);
  }
  return svg + fmt::format(R"(<text x="{}" y="{}" text-anchor="end">epoch</text>)", kLeft - 6,
                           kBottom + 17);
}

std::string line(const Chart& chart, const Curve& curve, const Scale& scale,
                 const std::vector<Metrics>& history) {
  std::string path;
  std::string dots;
  bool joined = false;
  for (size_t epoch = 1; epoch <= history.size(); ++epoch) {
    const double value = figure_of(history[epoch - 1], curve.metric);
    const bool follows = std::exchange(joined, is_drawn(value));
    if (!joined) continue;
    path += fmt::format("{}{:.1f} {:.1f}", follows ? 'L' : 'M', scale.x(epoch), scale.y(value));
    if (history.size() > kMostDots) continue;
    dots +=
        fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3"><title>epoch {}: {}</title></circle>)",
                    scale.x(epoch), scale.y(value), epoch,
                    chart.fractions ? percent(value, 2) : short_number(value));
  }
  return fmt::format(R"(<path class="line" d="{}"/>{})", path, dots);
}

}  // namespace

double figure_of(const Metrics& metrics, const std::string& name) {
  const auto found = metrics.find(name);
  return found == metrics.end() ? NAN : found->second;
}

std::string draw(const Chart& chart, const std::vector<Metrics>& history) {
  std::vector<const Curve*> present;
  double low = INFINITY;
  double high = -INFINITY;
  for (const Curve& curve : chart.curves) {
    for (const Metrics& epoch : history) {
      const double value = figure_of(epoch, curve.metric);
      if (!is_drawn(value)) continue;
      low = std::min(low, value);
      high = std::max(high, value);
      if (present.empty() || present.back() != &curve) present.push_back(&curve);
    }
  }
  if (present.empty()) return {};

  const Scale scale = scale_for(chart, low, high, history.size());
  std::string legend;
  std::string svg = axes(chart, scale);
  for (size_t index = 0; index < present.size(); ++index) {
    const Curve& curve = *present[index];
    if (!curve.label.empty()) {
      legend += fmt::format(R"(<span class="key colour{}">{}</span>)", index, escape(curve.label));
    }
    svg += fmt::format(R"(<g class="colour{}">{}</g>)", index, line(chart, curve, scale, history));
  }
  return fmt::format(
      R"(<figure class="card"><figcaption><b>{0}</b>{1}</figcaption><svg viewBox="0 0 520 200" role="img" aria-label="{0}">{2}</svg></figure>)",
      escape(chart.title), legend, svg);
}

}  // namespace ferry::report
