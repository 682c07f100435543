// Pairs images with masks by their names: in folders such as images/ and masks/, train/ and
// trainannot/, Pascal VOC's, those that the options name, or side by side with a suffix.

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include <ferry/base/encoding.h>
#include <ferry/base/error.h>
#include <ferry/base/text.h>
#include <ferry/data/layouts/layout.h>
#include <ferry/data/layouts/mask_folders.h>
#include <ferry/data/layouts/table.h>
#include <ferry/platform/windows_path.h>
#include <ferry/staging/names.h>

namespace ferry::detail {
namespace fs = std::filesystem;
namespace {

std::optional<std::string> find_folder(const FileList& files, const std::string& path) {
  const std::string wanted = fold_name(path);
  for (const FileList::Folder& folder : files.folders()) {
    // An archive need not list a folder that holds only folders.
    for (std::string_view above = folder.path;; above = parent_of(above)) {
      if (fold_name(above) == wanted) return std::string(above);
      if (above.empty()) break;
    }
  }
  return std::nullopt;
}

std::string named_folder(const Origin& origin, const std::string& base, const char* key,
                         std::string typed) {
  std::ranges::replace(typed, '\\', '/');
  fs::path path = typed;
  if (path.is_absolute() || looks_like_windows_path(typed)) {
    path = Machine().resolve(user_path(typed)).lexically_relative(Machine().resolve(origin.root));
  }
  const std::string inside = (path / "x").lexically_normal().parent_path();
  for (const std::string& candidate : {inside, join_path(base, inside)}) {
    if (const std::optional<std::string> found = find_folder(*origin.files, candidate))
      return *found;
  }
  throw InputError(
      fmt::format("{}: {} has no folder `{}`", key, origin.root.string(), typed),
      "set data.root to a folder that holds both images and masks, and name theirs from there");
}

// Roboflow lists `Pixel Value, Class` beside each split's images.
std::vector<std::string> names_by_value(const Origin& origin, const SourceOptions& options,
                                        Layout& layout) {
  const std::optional<uint32_t> file =
      origin.files->find(join_path(origin.files->folder(layout.train[0].item), "_classes.csv"));
  if (!file) return {};
  const Table table(read_text(origin, *file, options), origin.items->name(*file));
  std::vector<std::string> names;
  for (size_t row = 1; row < table.size(); ++row) {
    if (table.width(row) != 2 || table.cell(row, 0) != std::to_string(row - 1)) return {};
    names.emplace_back(table.cell(row, 1));
  }
  layout.other_files.push_back(*file);
  return names;
}

std::vector<std::string> class_names(const Origin& origin, bool is_voc,
                                     const SourceOptions& options, Layout& layout) {
  for (const char* file : {"classes.txt", "class_names.txt"}) {
    std::optional<std::vector<std::string>> names =
        read_lines(origin, join_path(layout.base, file), options, layout);
    if (!names) continue;
    // LabelMe's name for the value 255, and the usual names of the value after the last class.
    std::erase(*names, "__ignore__");
    if (!names->empty() &&
        is_one_of(ascii_lower(names->back()), {"unlabelled", "unlabeled", "void", "ignore"})) {
      names->pop_back();
    }
    return *names;
  }
  if (!is_voc ||
      !is_one_of(ascii_lower(name_of(origin.shown(layout.base))), {"voc2007", "voc2012"}))
    return names_by_value(origin, options, layout);
  return {"background", "aeroplane", "bicycle",     "bird",  "boat",        "bottle", "bus",
          "car",        "cat",       "chair",       "cow",   "diningtable", "dog",    "horse",
          "motorbike",  "person",    "pottedplant", "sheep", "sofa",        "train",  "tvmonitor"};
}

// By the name of their split; "" for those in none.
using PairsBySplit = std::map<std::string, std::vector<MaskPair>>;

PairsBySplit splits_by_folder(const FileList& files, const std::vector<MaskPair>& pairs,
                              const std::string& base) {
  const auto split_of = [](const MaskPair& pair) -> std::string {
    for (const std::string_view part : split(pair.place, '/')) {
      if (role_of(part) != SplitRole::none) return std::string(part);
    }
    return {};
  };
  // Previews, and test images without masks, are left out by whole folders.
  const auto group_of = [&](const MaskPair& pair) {
    const std::string_view inside = path_under(files.folder(pair.image), base).value_or("");
    return std::pair(split_of(pair), inside.substr(0, inside.find('/')));
  };
  std::set<std::pair<std::string, std::string_view>> with_masks;
  for (const MaskPair& pair : pairs) {
    if (pair.mask) with_masks.insert(group_of(pair));
  }
  PairsBySplit splits;
  for (const MaskPair& pair : pairs) {
    const auto group = group_of(pair);
    const bool is_needed =
        role_of(group.first) == SplitRole::train || role_of(group.first) == SplitRole::val;
    if (with_masks.contains(group) || (is_needed && !with_masks.empty()))
      splits[group.first].push_back(pair);
  }
  return splits;
}

// VOC has masks for only some of its images, and lists say which.
PairsBySplit splits_by_lists(const Origin& origin, std::vector<MaskPair> pairs,
                             const SourceOptions& options, Layout& layout) {
  const std::string& val_split = options.val_split;
  std::map<std::string, const MaskPair*> by_stem;
  for (const MaskPair& pair : pairs)
    by_stem[fold_name(without_extension(origin.files->name(pair.image)))] = &pair;
  PairsBySplit splits;
  for (const std::string& name :
       {std::string("train"), val_split.empty() ? "val" : fold_name(val_split)}) {
    const std::string list = join_path(layout.base, "ImageSets/Segmentation/" + name + ".txt");
    for (const std::string& stem :
         read_lines(origin, list, options, layout).value_or(std::vector<std::string>())) {
      const auto found = by_stem.find(fold_name(stem));
      if (found == by_stem.end()) {
        throw InputError(
            fmt::format("{} lists `{}`, which is not in JPEGImages", origin.shown(list), stem),
            "restore the image, or delete the line");
      }
      splits[name].push_back(*found->second);
    }
  }
  if (splits.contains("train")) return splits;
  std::erase_if(pairs, [](const MaskPair& pair) { return !pair.mask; });
  return pairs.empty() ? PairsBySplit() : PairsBySplit{{"", std::move(pairs)}};
}

std::vector<Sample> samples_of(const std::vector<MaskPair>& pairs, const Origin& origin,
                               const MaskRules& rules, MissingMasks missing) {
  std::vector<Sample> samples;
  samples.reserve(pairs.size());
  for (const MaskPair& pair : pairs) {
    if (!pair.mask && missing != MissingMasks::background) continue;
    samples.push_back({.item = pair.image, .target = pair.mask.value_or(pair.image)});
  }
  std::ranges::sort(samples, {}, &Sample::item);
  if (samples.size() == pairs.size() || (missing == MissingMasks::skip && !samples.empty()))
    return samples;
  const uint32_t image =
      std::ranges::find(pairs, std::optional<uint32_t>(), &MaskPair::mask)->image;
  const std::string name =
      fmt::format("{}{}.png", without_extension(origin.files->name(image)), rules.suffix);
  throw InputError(
      fmt::format("{} has no mask ({} of {} images have none)", origin.items->name(image),
                  human_count(pairs.size() - samples.size()), human_count(pairs.size())),
      fmt::format("add {}, or set data.missing_masks to `skip` or `background`; data.mask_suffix "
                  "says what masks add to their images' names",
                  samples.empty()
                      ? name
                      : origin.shown(join_path(origin.files->folder(samples[0].target), name))));
}

// Shows a file from each of the first folders, so that the user sees how their names differ.
std::string first_files(const Origin& origin) {
  constexpr size_t kShown = 4;
  std::vector<std::string> paths;
  for (const FileList::Folder& folder : origin.files->folders()) {
    for (uint32_t file = folder.first; file < folder.end && paths.size() < kShown; ++file) {
      if (!origin.files->is_image(file)) continue;
      paths.push_back(origin.decode(origin.files->path(file)));
      break;
    }
  }
  return paths.size() < 2 ? "" : ", among files such as " + join(paths);
}

}  // namespace

Reading read_masks(const Origin& origin, const SourceOptions& options) {
  if (!options.annotations.empty()) return {.why_not = "data.annotations is for COCO and YOLO"};
  const FileList& files = *origin.files;
  Layout layout{
      .kind = "images with masks", .base = image_folder(files), .target = TargetKind::mask};
  MaskRules rules{.base = layout.base, .suffix = options.mask_suffix};
  if (options.image_folder.empty() != options.mask_folder.empty()) {
    throw InputError("only one of data.image_folder and data.mask_folder is set",
                     "give both, or neither");
  }

  if (!options.image_folder.empty()) {
    rules.image_folder =
        named_folder(origin, layout.base, "data.image_folder", options.image_folder);
    rules.mask_folder = named_folder(origin, layout.base, "data.mask_folder", options.mask_folder);
  } else if (const auto images = find_folder(files, join_path(layout.base, "JPEGImages"))) {
    rules.mask_folder = find_folder(files, join_path(layout.base, "SegmentationClass"));
    if (rules.mask_folder) rules.image_folder = images;
  }
  const bool is_voc =
      rules.image_folder && ascii_lower(name_of(*rules.image_folder)) == "jpegimages";
  if (is_voc) layout.kind = "Pascal VOC";

  std::vector<MaskPair> pairs = find_masks(origin, rules);
  const PairsBySplit splits = is_voc ? splits_by_lists(origin, std::move(pairs), options, layout)
                                     : splits_by_folder(files, pairs, layout.base);
  std::vector<std::string> names;
  for (const auto& entry : splits) names.push_back(entry.first);
  std::optional<std::string> train = shortest_with_role(names, SplitRole::train);
  if (!train && splits.contains("")) train = "";
  if (!train) return {.why_not = "found no training images with masks" + first_files(origin)};
  layout.train = samples_of(splits.at(*train), origin, rules, options.missing_masks);
  std::erase(names, *train);
  if (const std::optional<std::string> val = choose_val_split(names, options.val_split, origin)) {
    layout.val = samples_of(splits.at(*val), origin, rules, options.missing_masks);
    layout.val_origin = *val;
  }
  layout.classes = class_names(origin, is_voc, options, layout);
  return {std::move(layout)};
}

}  // namespace ferry::detail
