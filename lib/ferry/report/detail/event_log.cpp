#include <ferry/report/detail/event_log.h>

#include <fmt/core.h>

#include <chrono>
#include <cmath>

#include <ferry/base/escape.h>
#include <ferry/formats/tensorboard.h>
#include <ferry/report/chart.h>

namespace ferry::report {
namespace {

constexpr std::string_view kPrefix = "events.out.tfevents.";
constexpr std::string_view kSuffix = ".ferry";

double wall_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

// TensorBoard groups its charts by what precedes the slash.
Metrics tagged(const Metrics& epoch) {
  Metrics scalars;
  for (const auto& [name, value] : epoch) {
    if (name == "epoch" || name == "step") continue;
    std::string tag = name;
    if (name.starts_with("train_") || name.starts_with("val_")) {
      tag[name.find('_')] = '/';
    } else {
      tag.insert(0, name == "lr" || name == "loss_scale" ? "train/" : "system/");
    }
    scalars[escape_non_utf8(tag)] = value;
  }
  return scalars;
}

double duration_of(const Metrics& epoch) {
  return std::fmax(figure_of(epoch, "seconds"), 0) + std::fmax(figure_of(epoch, "val_seconds"), 0);
}

}  // namespace

void EventLog::start_file() {
  const std::string header = tensorboard_header(wall_time());
  for (const std::string& name : folder_.list()) {
    if (name.starts_with(kPrefix) && name.ends_with(kSuffix)) folder_.remove(name);
  }
  // TensorBoard follows a run's files in the order of their names.
  const std::string name = fmt::format("{}{:.3f}{}", kPrefix, wall_time(), kSuffix);
  folder_.write(name, header);
  name_ = name;
  written_ = 0;
}

void EventLog::catch_up(std::span<const Metrics> history) {
  if (name_.empty() || !folder_.has(name_)) start_file();
  double time = wall_time();
  for (const Metrics& epoch : history.subspan(written_)) time -= duration_of(epoch);
  std::string bytes;
  for (const Metrics& epoch : history.subspan(written_)) {
    time += duration_of(epoch);
    bytes += tensorboard_scalars(time, static_cast<int64_t>(++written_), tagged(epoch));
  }
  try {
    folder_.append(name_, bytes);
  } catch (...) {
    name_.clear();
    throw;
  }
}

}  // namespace ferry::report
