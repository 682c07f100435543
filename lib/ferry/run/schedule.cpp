#include <ferry/run/schedule.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace ferry {
namespace {

double cosine_between(double from, double to, double progress) {
  return to + (from - to) * (1 + std::cos(std::numbers::pi * std::clamp(progress, 0.0, 1.0))) / 2;
}

// As torch.optim.lr_scheduler.OneCycleLR, with its default divisors.
double one_cycle(double rise, double step, double total) {
  constexpr double kFirst = 1.0 / 25;
  constexpr double kLast = kFirst / 1e4;
  const double peak = std::max(rise * total - 1, 0.0);
  if (step < peak) return cosine_between(kFirst, 1, step / peak);
  return cosine_between(1, kLast, (step - peak) / std::max(total - 1 - peak, 1.0));
}

int milestones_passed(const ScheduleOptions& options, double epoch, double epochs) {
  if (options.milestones.empty()) return static_cast<int>(3 * epoch / epochs);
  return static_cast<int>(std::count_if(options.milestones.begin(), options.milestones.end(),
                                        [&](double milestone) { return epoch >= milestone; }));
}

}  // namespace

double lr_factor(const ScheduleOptions& options, int64_t step, int64_t steps_per_epoch,
                 int64_t epochs) {
  const auto now = static_cast<double>(step);
  const auto epoch_steps = static_cast<double>(steps_per_epoch);
  const double total = epoch_steps * static_cast<double>(epochs);
  const double warmup = std::round(options.warmup_epochs * epoch_steps);
  if (now < warmup && options.kind != ScheduleKind::one_cycle) return (now + 1) / warmup;

  const double progress = std::min((now - warmup) / std::max(total - warmup, 1.0), 1.0);
  switch (options.kind) {
    case ScheduleKind::constant:
      break;
    case ScheduleKind::cosine:
      return cosine_between(1, options.final_factor, progress);
    case ScheduleKind::step:
      return std::pow(options.gamma,
                      milestones_passed(options, now / epoch_steps, static_cast<double>(epochs)));
    case ScheduleKind::poly:
      return std::lerp(options.final_factor, 1, std::pow(1 - progress, options.power));
    case ScheduleKind::one_cycle:
      return one_cycle(options.rise, now, total);
  }
  return 1;
}

}  // namespace ferry
