#include <ferry/report/detail/event_log.h>

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cmath>

#include <ferry/formats/tensorboard.h>
#include <ferry/report/detail/chart.h>

namespace ferry::report {
namespace {
namespace fs = std::filesystem;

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
    scalars[tag] = value;
  }
  return scalars;
}

double duration_of(const Metrics& epoch) {
  return std::fmax(figure_of(epoch, "seconds"), 0) + std::fmax(figure_of(epoch, "val_seconds"), 0);
}

}  // namespace

EventLog::EventLog(const fs::path& folder)
    // TensorBoard follows a run's files in the order of their names.
    : path_(folder / fmt::format("{}{:.3f}{}", kPrefix, wall_time(), kSuffix)) {
  const std::string header = tensorboard_header(wall_time());
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(kPrefix) && name.ends_with(kSuffix)) fs::remove(entry.path(), ignored);
  }
  file_ = FileDescriptor(open(path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!file_) throw_file_error("write", path_, errno);
  append(header);
}

void EventLog::catch_up(std::span<const Metrics> history) {
  double time = wall_time();
  for (const Metrics& epoch : history.subspan(written_)) time -= duration_of(epoch);
  std::string bytes;
  for (const Metrics& epoch : history.subspan(written_)) {
    time += duration_of(epoch);
    bytes += tensorboard_scalars(time, static_cast<int64_t>(++written_), tagged(epoch));
  }
  append(bytes);
}

void EventLog::append(std::string_view bytes) const {
  const ssize_t written = write(file_.get(), bytes.data(), bytes.size());
  if (written != std::ssize(bytes)) throw_file_error("write", path_, written < 0 ? errno : ENOSPC);
}

}  // namespace ferry::report
