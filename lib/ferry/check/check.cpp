#include <ferry/check/check.h>

#include <fmt/core.h>

#include <algorithm>

#include <ferry/check/detail/duplicates.h>
#include <ferry/check/detail/scan.h>

namespace ferry::check {
namespace {
using Cases = std::vector<Finding::Case>;

constexpr int64_t kFewestImagesOfClass = 5;
// How many times less than the median makes a class rare.
constexpr int64_t kRarity = 20;
// How many times an odd image differs from the median, in its area or in its aspect ratio.
constexpr double kOddArea = 32;
constexpr double kOddAspect = 4;

template <class Value>
Value median_of(std::vector<Value> values) {
  if (values.empty()) return {};
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

Cases cases_of(const Scan& scan, Flaw flaw) {
  Cases cases;
  for (const auto& [sample, found] : scan.flaws) {
    if (found.first == flaw) cases.push_back({sample, found.second});
  }
  return cases;
}

Cases odd_sizes(const Scan& scan) {
  const auto area = [](Size size) { return static_cast<double>(size.area()); };
  // A photo that is turned on its side is not odd.
  const auto aspect = [](Size size) {
    return 1.0 * std::max(size.width, size.height) / std::min(size.width, size.height);
  };
  std::vector<double> areas;
  std::vector<double> aspects;
  for (const Scanned& image : scan.images) {
    if (!image.was_read()) continue;
    areas.push_back(area(image.size));
    aspects.push_back(aspect(image.size));
  }
  const double usual_area = median_of(std::move(areas));
  const double usual_aspect = median_of(std::move(aspects));
  const auto ratio = [](double a, double b) { return std::max(a / b, b / a); };
  Cases cases;
  for (uint32_t sample = 0; sample < scan.images.size(); ++sample) {
    if (!scan.images[sample].was_read()) continue;
    const Size size = scan.images[sample].size;
    if (ratio(area(size), usual_area) > kOddArea || ratio(aspect(size), usual_aspect) > kOddAspect)
      cases.push_back({sample, fmt::format("{} wide and {} high", size.width, size.height)});
  }
  return cases;
}

Cases rare_classes(const Scan& scan, const std::vector<std::string>& classes) {
  std::vector<int64_t> counts;
  counts.reserve(scan.classes.size());
  for (const ClassTally& tally : scan.classes) counts.push_back(tally.images);
  const int64_t least = std::max(kFewestImagesOfClass, median_of(counts) / kRarity);
  Cases cases;
  for (size_t label = 0; label < counts.size(); ++label) {
    if (counts[label] >= least) continue;
    cases.push_back(
        {scan.classes[label].example, fmt::format("`{}` has {} training image{}", classes[label],
                                                  counts[label], counts[label] == 1 ? "" : "s")});
  }
  return cases;
}

Cases cases_of(const std::vector<Duplicate>& duplicates) {
  Cases cases;
  cases.reserve(duplicates.size());
  for (const auto& [sample, original, is_exact] : duplicates) {
    cases.push_back({sample, is_exact ? "exact copy" : "near copy", original});
  }
  return cases;
}

}  // namespace

size_t Result::faults() const {
  size_t count = 0;
  for (const Finding& finding : findings) count += finding.is_fault ? finding.cases.size() : 0;
  return count;
}

Result check_data(const Source& source, const LoaderOptions& options,
                  const std::vector<std::string>& classes, TargetKind target) {
  const Scan scan(source, options, target, target == TargetKind::numbers ? 0 : classes.size());
  const Duplicates duplicates = find_duplicates(scan);
  return {
      scan.samples,
      {{"unreadable", "Unreadable files", "Replace or remove them. Training skips them.", true,
        cases_of(scan, Flaw::unreadable)},
       {"wrong_masks", "Masks that cannot be used", "Training stops at these.", true,
        cases_of(scan, Flaw::wrong_mask)},
       {"across_splits", "Validation images that are also in training",
        "They make the scores too good. Remove one image of each pair.", true,
        cases_of(duplicates.across_splits)},
       {"conflicting_labels", "Copies with different labels",
        "Correct one label of each pair, or remove one image.", true,
        cases_of(duplicates.with_other_labels)},
       {"blank", "Blank images", "They have one colour only, so they teach the model nothing.",
        false, cases_of(scan, Flaw::blank)},
       {"ignored_masks", "Masks without a labelled pixel",
        "All their pixels are ignored. If that is wrong, see data.ignore_index.", false,
        cases_of(scan, Flaw::ignored_mask)},
       {"odd_sizes", "Odd sizes",
        "Their size or shape is far from the usual one. They may be icons, banners or collages.",
        false, odd_sizes(scan)},
       {"rare_classes", "Rare classes", "Add images, or set loss.balance=true.", false,
        rare_classes(scan, classes)}}};
}

}  // namespace ferry::check
