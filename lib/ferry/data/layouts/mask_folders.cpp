#include <ferry/data/layouts/mask_folders.h>

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include <ferry/base/encoding.h>
#include <ferry/base/error.h>
#include <ferry/base/log.h>
#include <ferry/base/text.h>
#include <ferry/image/mask.h>
#include <ferry/staging/names.h>

namespace ferry::detail {
namespace {

using Folder = FileList::Folder;

constexpr size_t kMostFoldersTried = 8;

std::vector<uint32_t> images_in(const FileList& files, const Folder& folder) {
  std::vector<uint32_t> images;
  for (uint32_t file = folder.first; file < folder.end; ++file) {
    if (files.is_image(file)) images.push_back(file);
  }
  return images;
}

std::set<std::string> keys_in(const FileList& files, const Folder& folder) {
  std::vector<std::string> stems;
  for (const uint32_t file : images_in(files, folder)) {
    stems.push_back(fold_name(without_extension(files.name(file))));
  }
  stems = varying_parts(std::move(stems));
  return {stems.begin(), stems.end()};
}

struct Impression {
  bool has_few_values = false;
  // A mask of the field of view, for one, is about the same for each image, and so is no label.
  bool hardly_varies = false;
};

Impression look_into(const Origin& origin, const Folder& folder) try {
  constexpr size_t kMostValues = 64;
  const std::vector<uint32_t> files = images_in(*origin.files, folder);
  Impression impression{true, files.size() > 2};
  Mask first;
  for (const size_t at : {size_t{0}, files.size() / 2, files.size() - 1}) {
    Record record;
    Mask mask;
    origin.items->read(files[at], record);
    decode_mask(record.bytes, mask);
    std::map<uint32_t, size_t> counts;
    for (size_t pixel = 0; pixel < mask.values.size() && counts.size() <= kMostValues; ++pixel) {
      ++counts[mask.values[pixel]];
    }
    if (counts.size() > kMostValues) return {};
    if (at == 0) first = mask;
    size_t marked = mask.values.size();
    for (const auto& [value, count] : counts) marked = std::min(marked, mask.values.size() - count);
    size_t differing = mask.size == first.size ? 0 : marked;
    for (size_t pixel = 0; mask.size == first.size && pixel < mask.values.size(); ++pixel) {
      differing += mask.values[pixel] != first.values[pixel];
    }
    impression.hardly_varies &= 10 * differing < marked;
  }
  return impression;
} catch (const InputError&) {
  return {};
}

// Returns the folders beside `images` whose files are named like them and look like labels.
std::vector<const Folder*> fitting_folders(const Origin& origin, const Folder& images,
                                           const Folder* except) {
  const FileList& files = *origin.files;
  const std::set<std::string> keys = keys_in(files, images);
  std::vector<const Folder*> fitting;
  size_t tried = 0;
  for (const Folder& folder : files.folders()) {
    if (&folder == &images || &folder == except || folder.path.empty() || images.path.empty() ||
        parent_of(folder.path) != parent_of(images.path) ||
        role_of(name_of(folder.path)) != role_of(name_of(images.path)))
      continue;
    if (++tried > kMostFoldersTried) break;
    const std::set<std::string> own = keys_in(files, folder);
    if (2 * own.size() <= keys.size() || !std::ranges::includes(keys, own)) continue;
    const Impression impression = look_into(origin, folder);
    if (impression.has_few_values && !impression.hardly_varies) fitting.push_back(&folder);
  }
  return fitting;
}

std::string setting_for(const Origin& origin, const Folder& images, const Folder& masks) {
  return shell_quote("data.image_folder=" + origin.decode(images.path)) + " " +
         shell_quote("data.mask_folder=" + origin.decode(masks.path));
}

}  // namespace

std::vector<MaskPair> find_masks(const Origin& origin, MaskRules& rules) {
  const FileList& files = *origin.files;
  const MaskRules stated = rules;
  std::vector<MaskPair> pairs = pair_masks(files, rules);
  if (rules.mask_folder) return pairs;
  const auto folder_of = [&](uint32_t file) {
    return &*std::ranges::upper_bound(files.folders(), file, {}, &Folder::end);
  };
  const auto paired = std::ranges::find_if(pairs, [](auto& pair) { return pair.mask.has_value(); });
  const Folder* by_name = paired == pairs.end() ? nullptr : folder_of(*paired->mask);
  const Folder* images = paired == pairs.end() ? nullptr : folder_of(paired->image);
  std::vector<const Folder*> fitting;
  if (by_name != nullptr) fitting = fitting_folders(origin, *images, by_name);
  for (size_t at = 0; by_name == nullptr && fitting.empty() &&
                      at < std::min(files.folders().size(), kMostFoldersTried);
       ++at) {
    images = &files.folders()[at];
    if (images_in(files, *images).empty() || look_into(origin, *images).has_few_values) continue;
    fitting = fitting_folders(origin, *images, nullptr);
  }
  if (fitting.empty()) return pairs;

  if (by_name != nullptr && !look_into(origin, *by_name).hardly_varies) {
    log::warn(fmt::format("the masks are taken from {}, but {} fits too. To use that, set {}",
                          origin.shown(by_name->path), origin.shown(fitting[0]->path),
                          setting_for(origin, *images, *fitting[0])));
    return pairs;
  }
  if (fitting.size() > 1) {
    std::string settings;
    for (const Folder* folder : fitting) settings += "\n  " + setting_for(origin, *images, *folder);
    throw InputError("several folders have masks for " + origin.shown(images->path),
                     "choose one of these:" + settings);
  }
  log::warn(fmt::format(
      "the masks are taken from {}{}. If that is right, set {}", origin.shown(fitting[0]->path),
      by_name == nullptr ? ""
                         : ", because those in " + origin.shown(by_name->path) + " are all alike",
      setting_for(origin, *images, *fitting[0])));
  rules = stated;
  rules.folder_name = name_of(fitting[0]->path);
  rules.image_name = name_of(images->path);
  for (const Folder& folder : files.folders()) {
    if (parent_of(folder.path) == parent_of(images->path) && &folder != images &&
        &folder != fitting[0] && !folder.path.empty())
      rules.other_names.emplace_back(name_of(folder.path));
  }
  return pair_masks(files, rules);
}

}  // namespace ferry::detail
