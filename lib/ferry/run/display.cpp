#include <ferry/run/display.h>

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include <ferry/base/log.h>
#include <ferry/base/text.h>

namespace ferry {
namespace {

constexpr double kPlainLineSeconds = 20;
constexpr int kBarWidth = 20;

std::string bar(double done) {
  const int filled = std::clamp(static_cast<int>(done * kBarWidth), 0, kBarWidth);
  return fmt::format("[{:#<{}}{:-<{}}]", "", filled, "", kBarWidth - filled);
}

}  // namespace

ProgressDisplay::ProgressDisplay(int64_t epochs, int64_t steps_per_epoch, int64_t last_step)
    : epochs_(epochs), steps_per_epoch_(steps_per_epoch), last_step_(last_step) {}

ProgressDisplay::~ProgressDisplay() { log::status({}); }

void ProgressDisplay::update(const Progress& progress) {
  if (first_step_ < 0) {
    first_step_ = progress.step;
    since_first_.restart();
  }
  const EpochTotals& epoch = progress.current;
  std::string figures = fmt::format(
      "loss {:.4f}  {} {}/s", epoch.loss_sum / static_cast<double>(epoch.loss_count),
      human_count(std::llround(static_cast<double>(epoch.samples) / epoch.seconds)), unit_);
  if (progress.step > first_step_) {
    const double pace = since_first_.seconds() / static_cast<double>(progress.step - first_step_);
    figures += fmt::format("  {} left",
                           human_duration(pace * static_cast<double>(last_step_ - progress.step)));
  }
  const std::string place = fmt::format("epoch {}/{}", progress.finished_epochs() + 1, epochs_);
  if (log::on_terminal()) {
    const double done = static_cast<double>(epoch.steps) / static_cast<double>(steps_per_epoch_);
    log::status(fmt::format("{} {} {}", place, bar(done), figures));
  } else if (since_line_.seconds() >= kPlainLineSeconds) {
    log::info(fmt::format("  step {}/{} of {}  {}", epoch.steps, steps_per_epoch_, place, figures));
    since_line_.restart();
  }
}

void ProgressDisplay::finish_epoch(const Metrics& metrics) {
  const std::string validation = describe_metrics(metrics, "val_");
  log::info(fmt::format("epoch {}/{}  {}{}{}  {} {}/s", std::llround(metrics.at("epoch")), epochs_,
                        describe_metrics(metrics, "train_"), validation.empty() ? "" : ", ",
                        validation, human_count(std::llround(metrics.at("images_per_second"))),
                        unit_));
  since_line_.restart();
}

std::string describe_metrics(const Metrics& metrics, const std::string& prefix) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : metrics) {
    if (!name.starts_with(prefix) || name.ends_with("_seconds")) continue;
    if (const bool of_one_class = name.find('/') != name.npos; of_one_class) continue;
    if (std::isnan(value)) {
      parts.push_back(name + " NaN");
    } else if (value != 0 && std::abs(value) < 0.001) {
      parts.push_back(fmt::format("{} {:.3g}", name, value));
    } else if (name.ends_with("accuracy")) {
      parts.push_back(fmt::format("{} {:.2f}%", name, 100 * value));
    } else {
      parts.push_back(fmt::format("{} {:.4f}", name, value));
    }
  }
  return join(parts);
}

}  // namespace ferry
