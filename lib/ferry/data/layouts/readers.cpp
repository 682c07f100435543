#include <ferry/data/layouts/readers.h>

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include <ferry/base/error.h>
#include <ferry/base/text.h>
#include <ferry/data/layouts/bundled.h>
#include <ferry/data/layouts/idx.h>
#include <ferry/data/layouts/listed_files.h>

// The reader of the layout NAME is the function read_NAME, in a file of its own.
#define FERRY_LAYOUT(name, ...)                                      \
  do {                                                               \
    extern Reading read_##name(const Origin&, const SourceOptions&); \
    readers.push_back({#name, read_##name, {__VA_ARGS__}});          \
  } while (false)

namespace ferry::detail {

struct LayoutReader {
  std::string name;
  Reading (*read)(const Origin&, const SourceOptions&);
  std::vector<TargetKind> targets;

  // In the order in which they are tried.
  static std::vector<LayoutReader> all() {
    using enum TargetKind;
    std::vector<LayoutReader> readers;
    FERRY_LAYOUT(folders, label);
    FERRY_LAYOUT(list, label, tags, numbers);
    FERRY_LAYOUT(split_lists, label, tags, numbers);
    FERRY_LAYOUT(idx, label);
    FERRY_LAYOUT(cifar, label);
    FERRY_LAYOUT(names, label);
    FERRY_LAYOUT(masks, mask);
    FERRY_LAYOUT(coco, mask);
    FERRY_LAYOUT(yolo, mask);
    FERRY_LAYOUT(labelme, mask);
    FERRY_LAYOUT(mask_list, mask);
    return readers;
  }
};

namespace {

// One for each split.
constexpr size_t kMostListsAlone = 3;

const char* advice_for(TargetKind target) {
  if (target == TargetKind::mask) {
    return "put them in images/ and masks/ under the same names, or set data.image_folder, "
           "data.mask_folder and data.mask_suffix";
  }
  if (target != TargetKind::label) {
    return "add a CSV file with a column of image files, and a column for each tag or number";
  }
  return "put each class's images in a folder of its own (cats/1.jpg, dogs/2.jpg), or list them in "
         "a CSV file with the columns file and label; if this is one class's folder, give the "
         "folder above it. For COCO, YOLO or LabelMe outlines, use unet.yaml; Ferry does not "
         "train detectors on boxes";
}

[[noreturn]] void throw_no_images(const Origin& origin, std::string hint) {
  const FileList& files = *origin.files;
  const std::string root = origin.root;
  if (files.size() == 0) throw InputError(root + " holds no files", "check the path; " + hint);
  std::vector<uint32_t> all(files.size());
  std::iota(all.begin(), all.end(), 0);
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

Layout read_layout(const Origin& origin, const SourceOptions& options) {
  std::string reasons;
  for (const LayoutReader& reader : LayoutReader::all()) {
    if (options.layout != "auto" && options.layout != reader.name) continue;
    if (std::ranges::count(reader.targets, options.target) == 0) continue;
    Reading reading = reader.read(origin, options);
    if (reading.layout) return std::move(*reading.layout);
    reasons += fmt::format("\n  {}: {}", reader.name, reading.why_not);
  }
  if (reasons.empty()) {
    throw InputError("data.layout=" + options.layout + " does not give the targets of this task",
                     "set data.layout=auto, or change `task`");
  }
  const size_t images = count_images(*origin.files);
  if (images == 0 && options.layout == "auto") throw_no_images(origin, advice_for(options.target));
  throw InputError(
      fmt::format("{} has {} images, but no layout fits:{}",
                  origin.shown(base_folder(*origin.files)), human_count(images), reasons),
      advice_for(options.target));
}

// The root is one file, which decides the layout.
std::pair<Origin, Layout> open_single_file(const Root& root, const SourceOptions& options) {
  const std::string path = root.path;
  const std::string name = root.path.filename();
  if (options.target == TargetKind::mask && !is_list_name(name)) {
    throw InputError(path + " is not a folder, an archive or a CSV list",
                     "for segmentation, give the folder that holds images/ and masks/");
  }
  const bool is_idx = is_idx_name(name) && options.target == TargetKind::label;
  if (!is_list_name(name) && !is_idx) {
    const bool is_workbook = extension_of(name).starts_with(".xls");
    throw InputError(path + " is not a folder, a zip or tar archive, or a CSV list",
                     is_workbook ? "in Excel, save the sheet as \"CSV UTF-8\""
                                 : "give the folder that holds a folder for each class");
  }
  const char* kind = is_idx ? "idx" : options.target == TargetKind::mask ? "mask_list" : "list";
  if (!is_one_of(options.layout, {"auto", is_list_name(name) ? "list" : kind, kind})) {
    throw InputError(fmt::format("data.layout={} needs a folder, not {}", options.layout, path),
                     "set data.layout=auto");
  }
  if (is_list_name(name)) return open_list(root.path, options);
  Origin origin = open_folder(root.path.parent_path(), root.path, staging_of(options),
                              {.enters = [](std::string_view) { return false; }});
  std::optional<Layout> layout = read_idx_files(origin, name);
  if (!layout) {
    throw InputError(path + " has no training files beside it", "their names start with `train-`");
  }
  return {std::move(origin), std::move(*layout)};
}

}  // namespace

std::vector<std::string> layout_names() {
  std::vector<std::string> names{"auto"};
  for (const LayoutReader& reader : LayoutReader::all()) names.push_back(reader.name);
  return names;
}

std::pair<Origin, Layout> open_layout(const Root& root, const SourceOptions& options) {
  if (!root.is_folder && !is_archive_name(root.path.filename().native())) {
    return open_single_file(root, options);
  }
  Origin origin = root.is_folder ? open_folder(root.path, root.path, staging_of(options))
                                 : open_archive(root.path, staging_of(options));
  if (!options.ignore.empty()) {
    const auto files = std::make_shared<FileList>(*origin.files);
    files->ignore(options.ignore);
    origin.files = files;
  }
  // A list may be all that its folder holds, and name images elsewhere.
  const std::vector<uint32_t> lists = lists_in(*origin.files, "");
  if (root.is_folder && lists.size() == 1 && count_images(*origin.files) == 0 &&
      origin.files->size() <= kMostListsAlone) {
    return open_list(root.path / origin.files->name(lists[0]), options);
  }
  Layout layout = options.root.empty() ? bundled_data(read_layout(origin, {}), options.target)
                                       : read_layout(origin, options);
  return {std::move(origin), std::move(layout)};
}

}  // namespace ferry::detail
