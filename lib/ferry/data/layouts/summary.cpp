#include <ferry/data/layouts/summary.h>

#include <fmt/core.h>

#include <algorithm>

#include <ferry/base/log.h>
#include <ferry/base/text.h>
#include <ferry/staging/names.h>

namespace ferry::detail {
namespace {

constexpr size_t kMostClassesShown = 24;

void log_classes(const Layout& layout) {
  const char* title = layout.target == TargetKind::tags      ? "tags"
                      : layout.target == TargetKind::numbers ? "values"
                                                             : "classes";
  const std::vector<int64_t> train = layout.count_by_class(layout.train);
  const std::vector<int64_t> val = layout.count_by_class(layout.val);
  std::vector<std::string> counts;
  for (size_t label = 0; label < train.size(); ++label) {
    counts.push_back(fmt::format("{}: {}", layout.classes[label], human_count(train[label])));
    if (!layout.val.empty()) counts.back() += "+" + human_count(val[label]);
  }
  const std::string legend = layout.val.empty() ? "" : " (training+validation)";
  if (counts.size() <= kMostClassesShown)
    return log::info(fmt::format("{:11}{}{}", title, join(counts, "; "), legend));
  const auto [fewest, most] = std::minmax_element(train.begin(), train.end());
  log::info(fmt::format("{:11}from {} to {}{}; the log file has them all", title,
                        counts[fewest - train.begin()], counts[most - train.begin()], legend));
  log::debug(fmt::format("{:11}{}{}", title, join(counts, "; "), legend));
}

void log_ignored(const Origin& origin, const Layout& layout) {
  const FileList& files = *origin.files;
  std::vector<bool> used(files.size() + layout.missing.size());
  for (const uint32_t file : layout.other_files) used[file] = true;
  if (!layout.pixels) {
    for (const std::vector<Sample>* samples : {&layout.train, &layout.val, &layout.unused}) {
      for (const Sample& sample : *samples) {
        used[sample.item] = true;
        if (layout.has_mask_files()) used[sample.target] = true;
      }
    }
  }
  std::vector<uint32_t> images;
  std::vector<uint32_t> others;
  for (uint32_t file = 0; file < files.size(); ++file) {
    if (!used[file]) (files.is_image(file) ? images : others).push_back(file);
  }
  std::vector<std::string> parts;
  if (!others.empty()) parts.push_back(count_by_extension(files, others));
  if (!images.empty()) {
    parts.push_back(fmt::format("{} in no class or split that is used, such as {}",
                                count_by_extension(files, images), files.path(images[0])));
  }
  if (origin.litter > 0)
    parts.push_back(human_count(origin.litter) + " hidden or system files and folders");
  if (!parts.empty()) log::info("ignored    " + join(parts, "; "));
  if (!layout.missing.empty()) {
    log::warn(fmt::format("{} listed files are missing and will be skipped, such as {}",
                          human_count(layout.missing.size()), layout.missing[0]));
  }
}

}  // namespace

void log_summary(const std::string& title, const Origin& origin, const Layout& layout) {
  const bool has_classes = layout.target == TargetKind::label;
  const std::string validation =
      layout.val.empty() ? "no validation"
                         : fmt::format("{} for validation ({})", human_count(layout.val.size()),
                                       layout.val_origin);
  log::info(fmt::format("data       {}, as {}: {}{} {} for training, {}", title, layout.kind,
                        has_classes ? human_count(layout.classes.size()) + " classes, " : "",
                        human_count(layout.train.size()), layout.noun(), validation));
  if (layout.target != TargetKind::mask) log_classes(layout);
  log_ignored(origin, layout);
  log::info("staging    " + origin.staging_note);
}

}  // namespace ferry::detail
