// Classes in the files' own names, as in cat.0.jpg or great_pyrenees_12.jpg.

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include <ferry/base/error.h>
#include <ferry/base/log.h>
#include <ferry/base/text.h>
#include <ferry/data/layouts/layout.h>
#include <ferry/data/layouts/list_targets.h>

namespace ferry::detail {
namespace {

// Returns what stands before the last number; empty if the name does not end in one.
std::string class_in_name(const Origin& origin, uint32_t file) {
  const std::string name = origin.decode(origin.files->name(file));
  std::string_view stem = without_extension(name);
  if (stem.ends_with(')')) stem.remove_suffix(1);
  const size_t number = stem.find_last_not_of("0123456789") + 1;
  if (number == stem.size()) return {};
  stem = stem.substr(0, number);
  return std::string(stem.substr(0, stem.find_last_not_of("._- (") + 1));
}

// Cameras and scripts number their files too.
bool may_be_class(const std::string& name) {
  return name.find_first_of("0123456789") == name.npos && role_of(name) == SplitRole::none &&
         !is_one_of(ascii_lower(name), {"", "img", "image", "images", "dsc", "dscn", "dscf", "p",
                                        "pic", "photo", "frame", "scan", "mask", "screenshot"});
}

using ImagesByFolder = std::map<std::string, std::vector<uint32_t>>;

ImagesByFolder images_by_folder(const FileList& files, const std::string& base) {
  ImagesByFolder folders;
  for (uint32_t file = 0; file < files.size(); ++file) {
    if (!files.is_image(file)) continue;
    folders[std::string(path_under(files.folder(file), base).value_or(""))].push_back(file);
  }
  return folders;
}

}  // namespace

Reading read_names(const Origin& origin, const SourceOptions& options) {
  Layout layout{.kind = "classes in file names", .base = image_folder(*origin.files)};
  ImagesByFolder folders = images_by_folder(*origin.files, layout.base);
  std::vector<std::string> splits;
  for (const auto& [folder, images] : folders) splits.push_back(folder);
  const std::string train = shortest_with_role(splits, SplitRole::train)
                                .value_or(folders.contains("images") ? "images" : "");
  if (!folders.contains(train)) return {.why_not = "the images are in several folders"};

  const bool is_guess = options.layout == "auto";
  std::set<std::string> names;
  for (const uint32_t file : folders[train]) {
    const std::string name = class_in_name(origin, file);
    if (name.empty() || (is_guess && !may_be_class(name))) {
      return {.why_not = fmt::format("{} is not a class and a number, as cat.1.jpg is",
                                     origin.decode(origin.files->name(file)))};
    }
    names.insert(name);
  }
  if (names.size() < 2 || 2 * names.size() > folders[train].size()) {
    return {.why_not = "the names do not show two or more classes with several images each"};
  }
  layout.classes = sorted_labels(names);
  warn_of_spellings(layout.classes, origin.shown(join_path(layout.base, train)));
  const auto label_of = [&](uint32_t file) {
    return find_class(layout.classes, class_in_name(origin, file));
  };
  for (const uint32_t file : folders[train]) layout.train.push_back({file, *label_of(file)});

  // A competition's test images have only numbers.
  std::erase_if(splits, [&](const std::string& folder) {
    return folder == train || role_of(folder) == SplitRole::none ||
           std::ranges::none_of(folders[folder],
                                [&](uint32_t file) { return label_of(file).has_value(); });
  });
  layout.val_origin = choose_val_split(splits, options.val_split, origin).value_or("");
  for (const uint32_t file :
       layout.val_origin.empty() ? std::vector<uint32_t>() : folders[layout.val_origin]) {
    const std::optional<int32_t> label = label_of(file);
    if (!label) {
      throw InputError(
          origin.items->name(file) + " is not named for a class of the training images",
          "rename it, or move it away");
    }
    layout.val.push_back({file, *label});
  }
  if (is_guess) {
    log::warn(fmt::format(
        "the classes are taken from file names such as {}. If that is right, set data.layout=names",
        origin.decode(origin.files->name(layout.train[0].item))));
  }
  return {std::move(layout)};
}

}  // namespace ferry::detail
