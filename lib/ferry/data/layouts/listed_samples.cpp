#include <ferry/data/layouts/listed_samples.h>

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include <ferry/base/error.h>
#include <ferry/base/log.h>
#include <ferry/base/text.h>
#include <ferry/data/layouts/file_finder.h>
#include <ferry/data/layouts/labeller.h>

namespace ferry::detail {
namespace {

std::vector<std::string> classes_of(const LabelList& list) {
  std::set<std::string> distinct;
  for (const LabelList::Row& row : list.rows) distinct.insert(row.label);
  if (distinct.size() < 2) {
    throw InputError(
        fmt::format("every row of {} has the label `{}`", list.file, *distinct.begin()),
        "training needs two classes or more");
  }
  return sorted_labels(distinct);
}

void check_few_are_missing(const LabelList& list,
                           const std::vector<std::optional<uint32_t>>& files) {
  const size_t missing = std::ranges::count(files, std::optional<uint32_t>());
  if (100 * missing <= files.size()) return;
  const LabelList::Row& first =
      list.rows[std::ranges::find(files, std::optional<uint32_t>()) - files.begin()];
  throw InputError(
      fmt::format("{}:{}: cannot find {} ({} of the {} listed files are missing)", list.file,
                  first.line, first.path, human_count(missing), human_count(files.size())),
      "paths start from the list's own folder; if names with accents or Chinese look wrong here, "
      "save the list as \"CSV UTF-8\", or set data.encoding");
}

// In the files' order, so that sorting the list in a spreadsheet changes nothing.
std::vector<Sample> listed_samples(const LabelList& list, const FileFinder& finder,
                                   const Origin& origin, Layout& layout) {
  if (list.rows.empty()) return {};
  const std::vector<std::optional<uint32_t>> files = finder.find_rows(list, list.folder);
  check_few_are_missing(list, files);
  std::vector<std::pair<uint32_t, const LabelList::Row*>> found;
  found.reserve(files.size());
  for (size_t at = 0; at < files.size(); ++at) {
    const LabelList::Row& row = list.rows[at];
    found.emplace_back(files[at].value_or(origin.files->size() + layout.missing.size()), &row);
    if (!files[at]) layout.missing.push_back(origin.shown(join_path(list.folder, row.path)));
  }
  std::ranges::sort(found);

  Labeller labeller(list, layout);
  std::vector<Sample> samples;
  samples.reserve(found.size());
  for (size_t at = 0; at < found.size(); ++at) {
    const auto& [item, row] = found[at];
    if (samples.empty() || samples.back().item != item) {
      samples.push_back(labeller.sample_of(item, *row));
      if (!row->group.empty()) layout.listed_groups[item] = row->group;
    } else {
      labeller.add_to(samples.back(), *found[at - 1].second, *row);
    }
  }
  if (samples.size() < found.size() && !list.targets.tags_are_named) {
    log::warn(fmt::format("{}: {} rows repeat a file, which is used once", list.file,
                          human_count(found.size() - samples.size())));
  }
  return samples;
}

// An empty cell means that the image has no mask.
std::vector<Sample> listed_pairs(const LabelList& list, const FileFinder& finder,
                                 MissingMasks missing, Layout& layout) {
  const auto find_all = [&](const LabelList& paths) {
    std::vector<uint32_t> files;
    if (paths.rows.empty()) return files;
    for (const std::optional<uint32_t> file : finder.find_rows(paths, list.folder)) {
      const LabelList::Row& row = paths.rows[files.size()];
      if (!file) {
        throw InputError(fmt::format("{}:{}: cannot find {}", list.file, row.line, row.path),
                         "paths start from the list's own folder");
      }
      files.push_back(*file);
    }
    return files;
  };
  LabelList mask_paths{.file = list.file};
  for (const LabelList::Row& row : list.rows) {
    if (!row.label.empty()) {
      mask_paths.rows.push_back({.path = row.label, .line = row.line});
    } else if (missing == MissingMasks::error) {
      throw InputError(fmt::format("{}:{}: {} has no mask", list.file, row.line, row.path),
                       "fill it in, or set data.missing_masks to `skip` or `background`");
    }
  }
  const std::vector<uint32_t> images = find_all(list);
  const std::vector<uint32_t> masks = find_all(mask_paths);
  std::map<uint32_t, uint32_t> pairs;
  for (size_t at = 0, next_mask = 0; at < images.size(); ++at) {
    const LabelList::Row& row = list.rows[at];
    if (row.label.empty() && missing == MissingMasks::skip) continue;
    const uint32_t mask = row.label.empty() ? images[at] : masks[next_mask++];
    if (!row.group.empty()) layout.listed_groups[images[at]] = row.group;
    const bool is_own_mask = mask == images[at] && !row.label.empty();
    if (pairs.emplace(images[at], mask).first->second == mask && !is_own_mask) continue;
    throw InputError(fmt::format("{}:{}: {} {}", list.file, row.line, row.path,
                                 is_own_mask ? "is given as its own mask" : "has a second mask"),
                     "give each image one row, with the path of its mask");
  }
  std::vector<Sample> samples;
  samples.reserve(pairs.size());
  for (const auto& [image, mask] : pairs) samples.push_back({.item = image, .target = mask});
  return samples;
}

}  // namespace

Layout start_layout(const Lists& lists, TargetKind target) {
  Layout layout{
      .classes = target == TargetKind::label ? classes_of(lists.train) : lists.train.targets.names,
      .val_origin = std::string(
          name_of(lists.val.folder == lists.train.folder ? lists.val.file : lists.val.folder)),
      .target = target,
      .group_column = lists.train.group_column,
      .text_columns = lists.train.text_columns};
  if (lists.val.file == lists.train.file) {
    layout.val_origin = lists.val.rows[0].role == SplitRole::test ? "test rows" : "val rows";
  }
  if (is_vector(target)) layout.values = std::make_shared<std::vector<float>>();
  warn_of_spellings(layout.classes, lists.train.file);
  return layout;
}

Layout layout_of_lists(const Lists& lists, const Origin& origin, const std::string& base,
                       const SourceOptions& options) {
  const TargetKind target = options.target;
  const auto path_of = [&](const LabelList& list) {
    return join_path(list.folder, name_of(list.file));
  };
  Layout layout = start_layout(lists, target);
  layout.kind = fmt::format("files listed in {}", *path_under(path_of(lists.train), base));
  layout.base = base;
  const FileFinder finder(*origin.files, origin.decode);
  const auto samples_in = [&](const LabelList& list) {
    return target == TargetKind::mask ? listed_pairs(list, finder, options.missing_masks, layout)
                                      : listed_samples(list, finder, origin, layout);
  };
  layout.train = samples_in(lists.train);
  layout.val = samples_in(lists.val);
  for (const LabelList* list : {&lists.train, &lists.val}) {
    if (const auto file = origin.files->find(path_of(*list))) layout.other_files.push_back(*file);
  }
  return layout;
}

}  // namespace ferry::detail
