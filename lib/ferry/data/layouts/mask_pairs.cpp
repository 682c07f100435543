#include <ferry/data/layouts/mask_pairs.h>

#include <algorithm>
#include <map>
#include <set>

#include <ferry/base/encoding.h>
#include <ferry/base/error.h>
#include <ferry/base/text.h>
#include <ferry/staging/names.h>

namespace ferry::detail {
namespace {

bool is_mask_word(std::string_view word) {
  return is_one_of(word, {"mask", "masks", "annot", "annots", "annotation", "annotations", "ann",
                          "label", "labels", "gt", "gtfine", "groundtruth", "truth", "trimaps",
                          "seg", "segmentation", "segmentations"});
}

bool is_filler_word(std::string_view word) {
  return is_one_of(word, {"image", "images", "img", "imgs", "photos", "frames", "rgb",
                          "leftimg8bit", "dir", "ground"});
}

struct Reduced {
  std::string text;
  bool names_masks = false;
};

// Without the words that only say whether something is an image or a mask.
Reduced reduce(std::string_view path) {
  Reduced reduced;
  std::string folded = fold_name(path);
  std::ranges::replace_if(folded, [](char letter) { return letter == '-' || letter == ' '; }, '_');
  for (const std::string_view part : split(folded, '/')) {
    std::vector<std::string> kept;
    for (std::string_view word : split(part, '_')) {
      const bool is_mask = is_mask_word(word);
      reduced.names_masks |= is_mask || word.ends_with("annot");
      if (is_mask || is_filler_word(word) || word.empty()) continue;
      kept.emplace_back(word.substr(0, word.size() - (word.ends_with("annot") ? 5 : 0)));
    }
    reduced.text = join_path(reduced.text, join(kept, "_"));
  }
  return reduced;
}

struct Candidate {
  uint32_t file;
  std::string place;
  // Folded.
  std::string stem;
};

struct Sides {
  std::vector<Candidate> images;
  std::vector<Candidate> masks;
};

Sides sides_by_folder(const FileList& files, const MaskRules& rules) {
  Sides sides;
  for (const FileList::Folder& folder : files.folders()) {
    const auto in_images = path_under(folder.path, rules.image_folder.value_or(rules.base));
    const auto in_masks = path_under(folder.path, rules.mask_folder.value_or(rules.base));
    if (!in_images && !in_masks) continue;
    // Where one named folder lies in the other, the inner one counts.
    bool has_masks = in_masks && (!in_images || in_masks->size() < in_images->size());
    const std::string_view path = has_masks ? *in_masks : *in_images;
    if (std::ranges::count(rules.other_names, name_of(path)) > 0) continue;
    const bool is_named = !rules.folder_name.empty() && name_of(path) == rules.folder_name;
    const Reduced place =
        reduce(is_named || name_of(path) == rules.image_name ? parent_of(path) : path);
    if (!rules.mask_folder) has_masks = rules.folder_name.empty() ? place.names_masks : is_named;
    for (uint32_t file = folder.first; file < folder.end; ++file) {
      if (!files.is_image(file)) continue;
      (has_masks ? sides.masks : sides.images)
          .push_back({file, place.text, fold_name(without_extension(files.name(file)))});
    }
  }
  return sides;
}

// For masks that lie among their images.
void move_masks_out(Sides& sides, const std::string& suffix) {
  const auto is_image = [&](const Candidate& file) {
    if (!suffix.empty()) return !file.stem.ends_with(suffix);
    const size_t last = file.stem.find_last_of("_-. ");
    return !is_mask_word(file.stem.substr(last + 1)) && !file.stem.starts_with("mask");
  };
  std::set<std::string> masks;
  for (const Candidate& file : sides.images) {
    if (!is_image(file)) masks.insert(file.stem);
  }
  // x_mask_1 is a further mask beside x_mask.
  const auto first_mask =
      std::stable_partition(sides.images.begin(), sides.images.end(), [&](const Candidate& file) {
        return is_image(file) && !masks.contains(file.stem.substr(0, file.stem.rfind('_')));
      });
  sides.masks.assign(first_mask, sides.images.end());
  sides.images.erase(first_mask, sides.images.end());
}

// What most masks add to the name of an image. It starts with no digit, for 10.png is not the
// mask of 1.jpg.
std::string commonest_suffix(const Sides& sides) {
  std::set<std::string> images;
  for (const Candidate& image : sides.images) images.insert(join_path(image.place, image.stem));
  std::map<std::string, size_t> counts;
  for (const Candidate& mask : sides.masks) {
    for (size_t length = mask.stem.size(); length > 0; --length) {
      const std::string suffix = mask.stem.substr(length);
      if (!suffix.empty() && suffix[0] >= '0' && suffix[0] <= '9') continue;
      if (!images.contains(join_path(mask.place, mask.stem.substr(0, length)))) continue;
      ++counts[suffix];
      break;
    }
  }
  const auto most =
      std::ranges::max_element(counts, {}, &std::pair<const std::string, size_t>::second);
  if (most == counts.end() || most->first.empty()) return {};
  for (const auto& [suffix, count] : counts) {
    if (suffix == most->first || 2 * count <= most->second) continue;
    throw InputError("the images have several masks each, such as " +
                         std::min(suffix, most->first) + " and " + std::max(suffix, most->first),
                     "choose one with data.mask_suffix");
  }
  return most->first;
}

using MasksByName = std::map<std::string, std::optional<uint32_t>>;

// Of x.png and x.jpg the lossless one is the mask; any other clash leaves none.
void add_mask(MasksByName& masks, const std::string& key, uint32_t file, const FileList& files) {
  const auto [entry, is_new] = masks.emplace(key, file);
  if (is_new || !entry->second) return;
  const bool is_png = extension_of(files.name(file)) == ".png";
  const bool was_png = extension_of(files.name(*entry->second)) == ".png";
  if (is_png) entry->second = file;
  if (is_png == was_png) entry->second.reset();
}

// Gives the candidates the varying parts of their names, folder by folder.
void keep_varying_parts(std::vector<Candidate>& candidates) {
  std::map<std::string, std::vector<Candidate*>> places;
  for (Candidate& candidate : candidates) places[candidate.place].push_back(&candidate);
  for (const auto& [place, members] : places) {
    std::vector<std::string> stems(members.size());
    std::ranges::transform(members, stems.begin(), &Candidate::stem);
    stems = varying_parts(std::move(stems));
    for (size_t at = 0; at < stems.size(); ++at) members[at]->stem = stems[at];
  }
}

bool is_digit_at(std::string_view text, size_t at) {
  return at < text.size() && text[at] >= '0' && text[at] <= '9';
}

}  // namespace

std::vector<std::string> varying_parts(std::vector<std::string> stems) {
  if (stems.size() < 2) return stems;
  // Cuts the shared start, and then the shared end, but never through a number.
  for (int side = 0; side < 2; ++side) {
    size_t shared = stems[0].size();
    for (const std::string& stem : stems) {
      shared = std::min<size_t>(shared, std::ranges::mismatch(stem, stems[0]).in1 - stem.begin());
    }
    const auto goes_on = [&](const std::string& stem) { return is_digit_at(stem, shared); };
    if (std::ranges::any_of(stems, goes_on)) {
      while (is_digit_at(stems[0], shared - 1)) --shared;
    }
    for (std::string& stem : stems) std::ranges::reverse(stem.erase(0, shared));
  }
  for (std::string& stem : stems) {
    while (stem.starts_with('0') && is_digit_at(stem, 1)) stem.erase(0, 1);
  }
  return stems;
}

std::vector<MaskPair> pair_masks(const FileList& files, MaskRules& rules) {
  rules.suffix =
      fold_name(is_image_name(rules.suffix) ? without_extension(rules.suffix) : rules.suffix);
  Sides sides = sides_by_folder(files, rules);
  if (sides.masks.empty()) move_masks_out(sides, rules.suffix);
  if (rules.suffix.empty()) rules.suffix = commonest_suffix(sides);

  MasksByName exact;
  // For image_7.jpg and mask_7.png.
  MasksByName loose;
  for (const Candidate& mask : sides.masks) {
    if (!mask.stem.ends_with(rules.suffix)) continue;
    const std::string stem = mask.stem.substr(0, mask.stem.size() - rules.suffix.size());
    add_mask(exact, join_path(mask.place, stem), mask.file, files);
    add_mask(loose, join_path(mask.place, reduce(stem).text), mask.file, files);
  }
  const auto pair_with = [&](MasksByName& masks, const auto& stem_of) {
    std::vector<MaskPair> pairs;
    pairs.reserve(sides.images.size());
    for (const Candidate& image : sides.images) {
      pairs.push_back({image.file, masks[join_path(image.place, stem_of(image))], image.place});
    }
    return pairs;
  };
  // One way for all: mixing them could give img_7.jpg the mask of 7.jpg.
  const auto has_mask = [](const MaskPair& pair) { return pair.mask.has_value(); };
  const auto own_stem = [](const Candidate& image) { return image.stem; };
  std::vector<MaskPair> pairs = pair_with(exact, own_stem);
  if (std::ranges::any_of(pairs, has_mask)) return pairs;
  pairs = pair_with(loose, [](const Candidate& image) { return reduce(image.stem).text; });
  if (std::ranges::any_of(pairs, has_mask)) return pairs;

  std::erase_if(sides.masks, [&](const auto& mask) { return !mask.stem.ends_with(rules.suffix); });
  keep_varying_parts(sides.images);
  keep_varying_parts(sides.masks);
  MasksByName varying;
  for (const Candidate& mask : sides.masks) {
    add_mask(varying, join_path(mask.place, mask.stem), mask.file, files);
  }
  const size_t masks = varying.size();
  std::vector<MaskPair> by_part = pair_with(varying, own_stem);
  // A mask that is left over may mean that one side counts from 0 and the other from 1.
  return std::cmp_equal(std::ranges::count_if(by_part, has_mask), masks) ? by_part : pairs;
}

}  // namespace ferry::detail
