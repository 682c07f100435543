#include <fmt/core.h>

#include <algorithm>

#include <ferry/base/encoding.h>
#include <ferry/base/error.h>
#include <ferry/base/log.h>
#include <ferry/base/text.h>
#include <ferry/data/groups.h>
#include <ferry/data/layouts/checks.h>
#include <ferry/data/layouts/table.h>
#include <ferry/staging/names.h>

namespace ferry::detail {
namespace {

struct Subfolder {
  std::string name;
  // At any depth.
  std::vector<uint32_t> images;
  size_t images_directly_in = 0;

  bool has_class_folders() const { return images.size() > 2 * images_directly_in; }
};

// Sorted by name, as torchvision numbers its classes.
std::vector<Subfolder> subfolders_of(const FileList& files, const std::string& parent) {
  std::vector<Subfolder> subfolders;
  for (const FileList::Folder& folder : files.folders()) {
    const std::string_view below = path_under(folder.path, parent).value_or("");
    if (below.empty()) continue;
    const std::string_view name = below.substr(0, below.find('/'));
    if (subfolders.empty() || subfolders.back().name != name)
      subfolders.push_back({std::string(name)});
    for (uint32_t file = folder.first; file < folder.end; ++file) {
      if (!files.is_image(file)) continue;
      subfolders.back().images.push_back(file);
      subfolders.back().images_directly_in += name == below;
    }
  }
  return subfolders;
}

// Those with images. Unzipping often leaves train/train/, so a lone folder that is no class is
// entered.
std::vector<Subfolder> class_folders_in(const Origin& origin, std::string& parent,
                                        const std::vector<std::string>& known_classes,
                                        bool warns_of_empty = false) {
  std::vector<Subfolder> folders = subfolders_of(*origin.files, parent);
  std::vector<std::string> empty;
  std::erase_if(folders, [&](const Subfolder& folder) {
    if (folder.images.empty()) empty.push_back(origin.decode(folder.name));
    return folder.images.empty();
  });
  if (folders.size() == 1 && folders[0].has_class_folders() &&
      !find_class(known_classes, origin.decode(folders[0].name))) {
    parent = join_path(parent, folders[0].name);
    return class_folders_in(origin, parent, known_classes, warns_of_empty);
  }
  if (warns_of_empty && !empty.empty() && folders.size() > 1) {
    const size_t count = empty.size();
    empty.resize(std::min<size_t>(count, 8));
    log::warn(fmt::format("folders with no images in {} are not classes: {}{}",
                          origin.shown(parent), join(empty),
                          count > empty.size() ? fmt::format(" ({} in all)", count) : ""));
  }
  return folders;
}

struct Splits {
  std::optional<std::string> train;
  std::optional<std::string> val;
  // A validation folder whose images are not in class folders.
  std::optional<Subfolder> flat_val;
};

// Keras and torchvision need a folder even for images without labels, as in test/unknown/.
bool wraps_unlabelled_images(const Origin& origin, std::string split, std::string train) {
  std::vector<std::string> classes;
  const std::vector<Subfolder> inside = class_folders_in(origin, split, {});
  if (inside.size() != 1) return false;
  for (const Subfolder& folder : class_folders_in(origin, train, {})) {
    classes.push_back(origin.decode(folder.name));
  }
  const std::string name = origin.decode(inside[0].name);
  return !find_class(classes, name) && nearest_name(name, classes).empty();
}

// A class may be called "train" too, but then it holds images rather than folders.
Splits find_splits(const Origin& origin, const std::string& base, const std::string& val_split) {
  const std::vector<Subfolder> top = subfolders_of(*origin.files, base);
  std::vector<std::string> labelled;
  for (const Subfolder& folder : top) {
    if (folder.has_class_folders()) labelled.push_back(folder.name);
  }
  Splits splits{shortest_with_role(labelled, SplitRole::train)};
  if (!splits.train) return {};
  std::erase(labelled, *splits.train);
  std::erase_if(labelled, [&](const std::string& name) {
    return role_of(name) != SplitRole::none &&
           wraps_unlabelled_images(origin, join_path(base, name), join_path(base, *splits.train));
  });
  splits.val = choose_val_split(labelled, val_split, origin);
  if (splits.val) return splits;
  // Among classes that all have subfolders, one named "train" is still a class.
  if (std::ranges::count(labelled, SplitRole::none, role_of) > 1) return {};
  for (const Subfolder& folder : top) {
    if (role_of(folder.name) == SplitRole::val && !folder.images.empty()) splits.flat_val = folder;
  }
  return splits;
}

bool are_unlabelled_splits(const std::vector<Subfolder>& folders) {
  const auto names_split = [](const Subfolder& folder) {
    return role_of(folder.name) != SplitRole::none;
  };
  const auto names_training = [](const Subfolder& folder) {
    return role_of(folder.name) == SplitRole::train;
  };
  return std::ranges::all_of(folders, names_split) &&
         !std::ranges::all_of(folders, names_training) &&
         std::ranges::any_of(folders, names_training);
}

void add_validation(const Origin& origin, std::string parent, const std::string& train_parent,
                    Layout& layout) {
  for (const Subfolder& folder : class_folders_in(origin, parent, layout.classes)) {
    const std::string name = origin.decode(folder.name);
    const std::optional<int32_t> label = find_class(layout.classes, name);
    if (!label) {
      const std::string nearest = nearest_name(name, layout.classes);
      throw InputError(
          fmt::format("{} is a class that has no images in {}",
                      origin.shown(join_path(parent, folder.name)), origin.shown(train_parent)),
          nearest.empty()
              ? "add training images for it, or move the folder away"
              : fmt::format("rename it, if it means `{}`; or else add training images for it",
                            nearest));
    }
    for (const uint32_t file : folder.images) layout.val.push_back({file, *label});
  }
}

// Returns samples if the first column of `table` names the images, and another holds their classes.
std::vector<Sample> labelled_by(const Table& table, const std::vector<uint32_t>& images,
                                const Origin& origin, const Layout& layout) {
  std::map<std::string, size_t> rows;
  for (size_t row = 0; row < table.size(); ++row)
    rows[fold_name(name_of(table.cell(row, 0)))] = row;
  for (size_t column = 1; table.size() > 0 && column < table.width(table.size() - 1); ++column) {
    std::vector<Sample> samples;
    for (const uint32_t file : images) {
      const auto row = rows.find(fold_name(origin.decode(origin.files->name(file))));
      const auto label = row == rows.end()
                             ? std::nullopt
                             : find_class(layout.classes, table.cell(row->second, column));
      if (!label) break;
      samples.push_back({file, *label});
    }
    if (samples.size() == images.size()) return samples;
  }
  return {};
}

// Tiny ImageNet, for one, keeps its validation images in one folder, with a list of their classes.
void add_listed_validation(const Origin& origin, const Subfolder& val, const SourceOptions& options,
                           Layout& layout) {
  const FileList& files = *origin.files;
  const std::string folder = join_path(layout.base, val.name);
  for (uint32_t file = 0; file < files.size() && layout.val.empty(); ++file) {
    if (!is_list_name(files.name(file)) || files.folder(file) != folder || files.is_ignored(file))
      continue;
    try {
      const Table table(read_text(origin, file, options), origin.items->name(file));
      layout.val = labelled_by(table, val.images, origin, layout);
    } catch (const InputError& error) {
      log::debug(error.what());
    }
    if (layout.val.empty()) continue;
    layout.val_origin = val.name;
    layout.other_files.push_back(file);
  }
  if (!layout.val.empty()) return;
  log::warn(fmt::format("{} has no class folders, so its images have no labels to validate with",
                        origin.shown(folder)));
}

}  // namespace

Reading read_folders(const Origin& origin, const SourceOptions& options) {
  if (options.file_column != "auto" || !options.label_columns.empty()) {
    return {.why_not = "data.file_column and data.label_columns are for a list"};
  }
  if (GroupRule(options.group).column() &&
      !lists_in(*origin.files, base_folder(*origin.files)).empty()) {
    return {.why_not = "data.group names a column of a list"};
  }
  const std::string base = base_folder(*origin.files);
  const Splits splits = find_splits(origin, base, options.val_split);
  Layout layout{.kind = "class folders", .val_origin = splits.val.value_or(""), .base = base};
  std::string train_parent = join_path(base, splits.train.value_or(""));
  const std::vector<Subfolder> folders =
      class_folders_in(origin, train_parent, {}, /*warns_of_empty=*/true);
  if (folders.size() < 2 || are_unlabelled_splits(folders)) {
    return {.why_not = "the images are not in two or more class folders"};
  }
  for (const Subfolder& folder : folders) {
    const auto label = static_cast<int32_t>(layout.classes.size());
    for (const uint32_t file : folder.images) layout.train.push_back({file, label});
    layout.classes.push_back(origin.decode(folder.name));
  }
  if (options.layout == "auto" &&
      layout.classes == std::vector<std::string>{"annotations", "images"}) {
    return {.why_not = "annotations/ and images/ are not classes"};
  }
  if (splits.flat_val) add_listed_validation(origin, *splits.flat_val, options, layout);
  if (splits.val) {
    add_validation(origin, join_path(base, layout.val_origin), train_parent, layout);
  }
  // Beside class folders a list is most often a description of them, unless the folders have no
  // splits of their own, and either it is train.csv or they only divide the images into parts.
  const std::vector<uint32_t> lists = lists_in(*origin.files, base);
  if (options.layout == "auto" && layout.val.empty() && lists.size() == 1) {
    const std::string list(origin.files->name(lists[0]));
    // A name such as part_1 may be a class, but images_part_1 is not.
    const bool are_parts = look_like_parts(layout.classes) &&
                           ascii_lower(layout.classes[0]).find("images") != std::string::npos;
    if (is_one_of(ascii_lower(list), {"train.csv", "train.tsv"}) || are_parts)
      return {.why_not = list + " gives the labels"};
  }
  return {std::move(layout)};
}

}  // namespace ferry::detail
