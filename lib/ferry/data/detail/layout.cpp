#include <ferry/data/detail/layout.h>

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>

#include <ferry/base/error.h>
#include <ferry/base/text.h>
#include <ferry/data/detail/listed_files.h>
#include <ferry/data/detail/names.h>

namespace ferry::detail {
namespace {

bool is_table_name(std::string_view name) {
  return is_one_of(extension_of(name), {".csv", ".tsv"});
}

bool is_image_or_list(std::string_view name) {
  return is_image_name(name) || is_table_name(name) ||
         (is_list_name(name) && role_of(name) == SplitRole::train);
}

// The lists in `folder` that may label the training images; only those named so, if there are any.
std::vector<uint32_t> lists_in(const FileList& files, const std::string& folder) {
  std::vector<uint32_t> for_training;
  std::vector<uint32_t> others;
  for (uint32_t file = 0; file < files.size(); ++file) {
    const std::string_view name = files.name(file);
    if (!is_list_name(name) || files.folder(file) != folder) continue;
    const std::string lower = ascii_lower(name);
    if (role_of(name) == SplitRole::train) {
      for_training.push_back(file);
    } else if (role_of(name) == SplitRole::none && lower.find("submission") == lower.npos &&
               (is_table_name(name) || lower == "labels.txt")) {
      others.push_back(file);
    }
  }
  return for_training.empty() ? others : for_training;
}

[[noreturn]] void throw_unrecognised(const Origin& origin, const std::string& base, size_t images) {
  const FileList& files = *origin.files;
  const std::string root = origin.root;
  const std::string layouts =
      "put each class's images in a folder of its own (cats/1.jpg, dogs/2.jpg), or list them in a "
      "CSV file with the columns file and label";
  if (images > 0) {
    throw InputError(fmt::format("{} has {} images, but not in two or more class folders",
                                 origin.shown(base), human_count(images)),
                     layouts + "; if this is one class's folder, give the folder above it");
  }
  if (files.size() == 0) throw InputError(root + " holds no files", "check the path; " + layouts);
  std::vector<uint32_t> all(files.size());
  std::iota(all.begin(), all.end(), 0);
  std::string hint = layouts;
  for (const uint32_t file : all) {
    if (is_archive_name(files.name(file)))
      hint = "to train on an archive, name it: " + origin.shown(files.path(file));
    if (is_one_of(files.name(file), {"batches.meta", "data_batch_1"})) {
      hint = "this is CIFAR's Python version: use the binary one, or data.root=cifar10";
      break;
    }
  }
  throw InputError(fmt::format("{} holds no images, only {}", root, count_by_extension(files, all)),
                   hint);
}

}  // namespace

std::string common_folder(const FileList& files, bool (*counts)(std::string_view name)) {
  std::optional<std::string_view> common;
  for (uint32_t file = 0; file < files.size(); ++file) {
    if (!counts(files.name(file))) continue;
    const std::string& folder = files.folder(file);
    if (!common) common = folder;
    while (!path_under(folder, *common)) common = parent_of(*common);
  }
  return std::string(common.value_or(""));
}

std::optional<std::string> shortest_with_role(const std::vector<std::string>& splits,
                                              SplitRole role) {
  std::optional<std::string> shortest;
  for (const std::string& name : splits) {
    if (role_of(name) == role && (!shortest || name.size() < shortest->size())) shortest = name;
  }
  return shortest;
}

std::optional<std::string> choose_val_split(const std::vector<std::string>& splits,
                                            const std::string& wanted, const Origin& origin) {
  if (wanted.empty()) {
    const std::optional<std::string> val = shortest_with_role(splits, SplitRole::val);
    return val ? val : shortest_with_role(splits, SplitRole::test);
  }
  if (const std::optional<int32_t> named = find_class(splits, wanted)) return splits[*named];
  if (is_one_of(wanted, {"val", "test"})) {
    if (std::optional<std::string> meant = shortest_with_role(splits, role_of(wanted)))
      return meant;
  }
  throw InputError(
      fmt::format("data.val_split: {} has no labelled split `{}`", origin.root.string(), wanted),
      splits.empty() ? "leave it unset, and data.val_fraction is held out"
                     : "it has: " + join(splits));
}

Layout recognise_layout(const Origin& origin, const std::string& val_split) {
  const FileList& files = *origin.files;
  size_t images = 0;
  for (uint32_t file = 0; file < files.size(); ++file) images += is_image_name(files.name(file));
  const auto read_packed = [&] {
    std::optional<Layout> layout = read_idx_files(origin);
    return layout ? std::move(layout) : read_cifar_files(origin);
  };
  if (images == 0) {
    if (std::optional<Layout> layout = read_packed()) return std::move(*layout);
    throw_unrecognised(origin, "", 0);
  }

  const std::string base = common_folder(files, is_image_or_list);
  const std::vector<uint32_t> lists = lists_in(files, base);
  std::optional<Layout> layout = read_class_folders(origin, base, val_split);
  // Beside class folders a list is most often a description of them, unless it is train.csv and
  // the folders have no splits of their own.
  const bool list_decides =
      lists.size() == 1 &&
      is_one_of(ascii_lower(files.name(lists[0])), {"train.csv", "train.tsv"}) &&
      (!layout || layout->val.empty());
  if (layout && !list_decides) return std::move(*layout);
  if (lists.size() == 1) return read_listed_files(origin, lists[0]);
  if (lists.size() > 1) {
    throw InputError(fmt::format("{} has several lists, such as {} and {}", origin.shown(base),
                                 files.name(lists[0]), files.name(lists[1])),
                     "set data.root to the one to train on");
  }
  if (std::optional<Layout> packed = read_packed()) return std::move(*packed);
  throw_unrecognised(origin, base, images);
}

std::optional<int32_t> find_class(const std::vector<std::string>& classes, std::string_view name) {
  if (const auto exact = std::ranges::find(classes, name); exact != classes.end())
    return exact - classes.begin();
  const std::string folded = fold_name(name);
  if (std::ranges::count(classes, folded, fold_name) != 1) return std::nullopt;
  return std::ranges::find(classes, folded, fold_name) - classes.begin();
}

std::string count_by_extension(const FileList& list, const std::vector<uint32_t>& files) {
  constexpr size_t kMostShown = 12;
  std::map<std::string, int64_t> counts;
  for (const uint32_t file : files) ++counts[extension_of(list.name(file))];
  std::vector<std::pair<std::string, int64_t>> sorted(counts.begin(), counts.end());
  std::ranges::stable_sort(sorted, std::greater(), &std::pair<std::string, int64_t>::second);
  std::vector<std::string> parts;
  int64_t rest = 0;
  for (const auto& [extension, count] : sorted) {
    if (parts.size() == kMostShown) {
      rest += count;
    } else {
      parts.push_back(fmt::format("{} {}", human_count(count),
                                  extension.empty() ? "without extension" : extension));
    }
  }
  if (rest > 0) parts.push_back(human_count(rest) + " others");
  return join(parts);
}

}  // namespace ferry::detail
