#include <ferry/data/layouts/checks.h>

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include <ferry/base/error.h>
#include <ferry/base/log.h>
#include <ferry/base/text.h>
#include <ferry/data/layouts/mask_pairs.h>

namespace ferry::detail {
namespace {

// Up to this many different numbers are more likely grades than measurements.
constexpr size_t kMostGrades = 20;
constexpr double kDominantFraction = 0.9;
constexpr size_t kPairsToCompare = 16;

std::string first_few(std::vector<std::string> names) {
  constexpr size_t kShown = 5;
  const size_t count = names.size();
  names.resize(std::min(count, kShown));
  return join(names) + (count > kShown ? fmt::format(" and {} more", count - kShown) : "");
}

void check_for_numbers(const Layout& layout) {
  const auto holds_only = [](const char* characters) {
    return [=](const std::string& name) { return name.find_first_not_of(characters) == name.npos; };
  };
  const std::vector<std::string>& classes = layout.classes;
  if (classes.size() <= kMostGrades ||
      !std::ranges::all_of(classes, holds_only("0123456789+-.,eE")))
    return;
  // Whole numbers may be ids, unless few images share each.
  if (std::ranges::all_of(classes, holds_only("0123456789")) &&
      3 * classes.size() < layout.train.size())
    return;
  log::warn(
      fmt::format("each of {} different numbers, such as {}, is taken for a class. To predict "
                  "a number, use regression.yaml",
                  human_count(classes.size()), classes[classes.size() / 2]));
}

void check_for_tags(const Layout& layout) {
  const std::set<std::string_view> classes(layout.classes.begin(), layout.classes.end());
  for (const std::string& name : layout.classes) {
    for (const char separator : {'|', ';', ',', ' '}) {
      const std::vector<std::string_view> parts = split(name, separator);
      const auto is_tag = [&](std::string_view part) {
        return separator == '|' || classes.contains(trim(part));
      };
      const bool is_decimal =
          separator == ',' && name.find_first_not_of("-0123456789,") == name.npos;
      if (parts.size() < 2 || is_decimal || !std::ranges::all_of(parts, is_tag)) continue;
      return log::warn(fmt::format(
          "`{}` is taken for one class. If it is several labels, use multilabel.yaml", name));
    }
  }
}

void check_for_masks(const Origin& origin, const Layout& layout) {
  constexpr const char* kFix = "to segment, use unet.yaml or task=segmentation";
  for (const std::string& name : layout.classes) {
    if (is_one_of(ascii_lower(name), {"masks", "annotations", "trainannot", "segmentationclass"})) {
      return log::warn(fmt::format("the folder `{}` is taken for a class; {}", name, kFix));
    }
  }
  // Pairing every file takes a while, so one must first look like a mask.
  const FileList& files = *origin.files;
  const auto says_mask = [](std::string_view name) {
    return ascii_lower(name).find("mask") != name.npos;
  };
  if (std::ranges::none_of(files.folders(), says_mask, &FileList::Folder::path) &&
      std::ranges::none_of(layout.train, says_mask, [&](const Sample& sample) {
        return sample.item < files.size() ? files.name(sample.item) : "";
      }))
    return;
  std::set<uint32_t> used;
  for (const Sample& sample : layout.train) used.insert(sample.item);
  MaskRules rules{.base = layout.base};
  std::vector<MaskPair> pairs;
  try {
    pairs = pair_masks(files, rules);
  } catch (const InputError& error) {
    return log::debug(error.what());
  }
  std::erase_if(pairs,
                [&](const MaskPair& pair) { return !pair.mask || !used.contains(*pair.mask); });
  if (pairs.empty()) return;
  log::warn(fmt::format(
      "{} training images seem to be masks, such as {}. Leave them out with data.ignore; or {}",
      human_count(pairs.size()), origin.items->name(*pairs[0].mask), kFix));
}

void check_counts(const Layout& layout) {
  const std::vector<int64_t> train = layout.count_by_class(layout.train);
  const std::vector<int64_t> val = layout.count_by_class(layout.val);
  const auto most = std::ranges::max_element(train);
  const double fraction = static_cast<double>(*most) / static_cast<double>(layout.train.size());
  if (layout.target == TargetKind::label && fraction >= kDominantFraction) {
    log::warn(
        fmt::format("{:.0f}% of the training {} are `{}`, so accuracy says little. Consider "
                    "loss.balance=true and train.best_metric=balanced_accuracy",
                    100 * fraction, layout.noun(), layout.classes[most - train.begin()]));
  }
  std::vector<std::string> absent;
  for (size_t label = 0; label < val.size(); ++label) {
    if (val[label] == 0 && train[label] > 0) absent.push_back(layout.classes[label]);
  }
  if (absent.empty() || layout.val.empty()) return;
  log::warn(fmt::format("validation has no {} of {}, so the scores do not cover that. {}",
                        layout.text_columns.empty() ? "image" : "text", first_few(absent),
                        layout.is_held_out ? "Add some, or raise data.val_fraction"
                                           : "Add some to " + layout.val_origin));
}

void check_for_unused_split(const Origin& origin, const Layout& layout) {
  const FileList& files = *origin.files;
  std::set<uint32_t> used(layout.other_files.begin(), layout.other_files.end());
  for (uint32_t file = 0; file < files.size(); ++file) {
    const std::string_view name = files.name(file);
    if (!is_list_name(name) || used.contains(file)) continue;
    // A competition's test.csv has no labels, so that name does not count.
    const bool says_split =
        ascii_lower(name).find("split") != name.npos ||
        is_one_of(ascii_lower(without_extension(name)), {"val", "valid", "trainval"});
    if (!says_split) continue;
    return log::warn(fmt::format(
        "{} is not used: validation is held out at random, so the scores are not those of that "
        "split. To use it, write a CSV list with the columns file, label and split",
        origin.items->name(file)));
  }
}

// Some datasets give an image's second object a file of its own: x_mask.png and x_mask_1.png.
void check_for_further_masks(const Origin& origin, const Layout& layout) {
  const FileList& files = *origin.files;
  std::vector<bool> used(files.size());
  for (const std::vector<Sample>* samples : {&layout.train, &layout.val}) {
    for (const Sample& sample : *samples) used[sample.item] = used[sample.target] = true;
  }
  for (const Sample& sample : layout.train) {
    const uint32_t next = sample.target + 1;
    if (next == files.size() || used[next] || !files.is_image(next)) continue;
    if (!files.path(next).starts_with(std::string(without_extension(files.path(sample.target))) +
                                      "_"))
      continue;
    return log::warn(
        fmt::format("{} is left out, because each image takes one mask. If it shows another "
                    "object, merge it into {}",
                    origin.items->name(next), files.name(sample.target)));
  }
}

bool have_same_bytes(const Items& items, uint32_t first, uint32_t second) try {
  Record one;
  Record other;
  items.read(first, one);
  items.read(second, other);
  return one.bytes == other.bytes;
} catch (const InputError&) {
  // The loader reports unreadable files.
  return false;
}

// Only namesakes are compared, and only a few, so that this costs next to nothing.
void check_for_copies(const Origin& origin, const Layout& layout) {
  const FileList& files = *origin.files;
  std::map<std::pair<std::string_view, int32_t>, uint32_t> validated;
  for (const Sample& sample : layout.val) {
    if (sample.item < files.size())
      validated[{files.name(sample.item), sample.label}] = sample.item;
  }
  int64_t in_both = 0;
  std::vector<std::pair<uint32_t, uint32_t>> namesakes;
  for (const Sample& sample : layout.train) {
    if (sample.item >= files.size()) continue;
    const auto found = validated.find({files.name(sample.item), sample.label});
    if (found == validated.end()) continue;
    in_both += found->second == sample.item;
    namesakes.emplace_back(found->second, sample.item);
  }
  if (in_both > 0) {
    return log::warn(
        fmt::format("{} validation images are also training images, which flatters the scores",
                    human_count(in_both)));
  }
  const size_t tries = std::min(namesakes.size(), kPairsToCompare);
  for (size_t at = 0; at < tries; ++at) {
    const auto [val, train] = namesakes[at * namesakes.size() / tries];
    if (!have_same_bytes(*origin.items, val, train)) continue;
    return log::warn(fmt::format(
        "{} is a copy of {}, which flatters the scores. {} validation images have the name of a "
        "training image; `ferry check` finds all copies",
        origin.items->name(val), origin.items->name(train), human_count(namesakes.size())));
  }
}

}  // namespace

bool look_like_parts(const std::vector<std::string>& names) {
  std::set<std::string> stems;
  for (const std::string& name : names) {
    std::string stem = ascii_lower(name);
    if (stem.find_first_of("0123456789") == stem.npos) return false;
    std::erase_if(stem, [](char letter) { return letter < 'a' || letter > 'z'; });
    stems.insert(stem);
  }
  const auto ends_all = [&](const char* word) { return stems.begin()->ends_with(word); };
  return stems.size() == 1 &&
         std::ranges::any_of(std::array{"fold", "part", "split", "batch", "shard", "images"},
                             ends_all);
}

void check_layout(const Origin& origin, const Layout& layout, const SourceOptions& options) {
  if (layout.target == TargetKind::label) {
    check_for_numbers(layout);
    check_for_tags(layout);
    if (look_like_parts(layout.classes)) {
      log::warn(
          fmt::format("the classes are {}, which seem to be parts of the data. If so, set "
                      "data.root to one of them, or list the files with their labels in a CSV file",
                      first_few(layout.classes)));
    }
    if (!layout.pixels) check_for_masks(origin, layout);
  }
  if (layout.target == TargetKind::label || layout.target == TargetKind::tags) check_counts(layout);
  if (layout.has_mask_files() && !layout.pixels) check_for_further_masks(origin, layout);
  if (layout.pixels || layout.val.empty()) return;
  if (options.folds > 0) return;
  if (layout.is_held_out) return check_for_unused_split(origin, layout);
  check_for_copies(origin, layout);
  if (options.val_split.empty() && role_of(layout.val_origin) == SplitRole::test) {
    log::warn(
        "there is no validation split, so the test split chooses the best epoch, and that epoch's "
        "score is too good. Report the last epoch's, or add a `val` split");
  }
}

}  // namespace ferry::detail
