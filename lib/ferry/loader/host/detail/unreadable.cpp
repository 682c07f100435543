#include <ferry/loader/host/detail/unreadable.h>

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include <ferry/base/error.h>
#include <ferry/base/log.h>
#include <ferry/base/text.h>

namespace ferry::detail {
namespace {

// Later ones go to the log file alone.
constexpr size_t kMaxWarnings = 20;
constexpr size_t kMaxExamples = 5;

}  // namespace

Unreadable::Unreadable(const Dataset& dataset, const LoaderOptions& options)
    : dataset_(dataset),
      max_share_(options.max_unreadable),
      total_(std::max(options.total_samples, dataset.size())),
      was_readable_(dataset.size()) {}

bool Unreadable::contains(uint32_t index) const {
  const std::lock_guard lock(mutex_);
  return reasons_.contains(index);
}

void Unreadable::add(uint32_t index, const std::string& reason) {
  if (was_readable_[index]) {
    throw Error(
        fmt::format("{} became unreadable during the run: {}", dataset_.name(index), reason),
        "restore it and resume");
  }
  const std::lock_guard lock(mutex_);
  if (!reasons_.emplace(index, reason).second) return;
  const size_t count = reasons_.size();
  (count <= kMaxWarnings ? log::warn : log::debug)(
      fmt::format("skipping {}: {}", dataset_.name(index), reason));
  if (count == kMaxWarnings + 1) log::warn("more unreadable images are named in the run's log");
}

void Unreadable::throw_if_too_many() const {
  const std::lock_guard lock(mutex_);
  const size_t count = reasons_.size();
  const bool is_all = count == dataset_.size();
  // One bad file does not stop a run on a small dataset.
  const double allowed = std::max(max_share_ * static_cast<double>(total_), std::ceil(max_share_));
  if (!is_all && static_cast<double>(count) <= allowed) return;
  std::string message =
      is_all ? fmt::format("none of the {} images can be read:", human_count(count))
             : fmt::format("more than {:g}% of the {} images cannot be read ({} so far):",
                           100 * max_share_, human_count(total_), human_count(count));
  size_t shown = 0;
  for (const auto& [index, reason] : reasons_) {
    if (shown++ == kMaxExamples) break;
    message += fmt::format("\n  {}: {}", dataset_.name(index), reason);
  }
  throw InputError(message, is_all ? "fix or convert them"
                                   : "fix, convert or remove them, or raise data.max_unreadable");
}

std::vector<SkippedFile> Unreadable::files() const {
  const std::lock_guard lock(mutex_);
  std::vector<SkippedFile> files;
  files.reserve(reasons_.size());
  for (const auto& [index, reason] : reasons_) files.push_back({dataset_.name(index), reason});
  std::ranges::sort(files, {}, &SkippedFile::name);
  return files;
}

}  // namespace ferry::detail
