#include <ferry/data/layouts/annotations.h>

#include <fmt/core.h>

#include <algorithm>

#include <ferry/base/error.h>
#include <ferry/base/log.h>
#include <ferry/base/text.h>
#include <ferry/image/decode.h>

namespace ferry::detail {
namespace {

class DrawnMasks : public Items {
 public:
  DrawnMasks(std::shared_ptr<const Items> files, AnnotatedImages images)
      : files_(std::move(files)), images_(std::move(images)) {}

  void read(uint32_t item, Record& record) const override {
    const AnnotatedImage& annotated = images_.at(item);
    Size size = annotated.drawing.size;
    if (size.area() == 0) {
      files_->read(annotated.image, record);
      size = read_image_header(record.bytes).upright_size();
    }
    record.bytes = draw_mask(annotated.drawing, size);
    record.raw = RawShape{size.height, size.width, 1};
  }

  std::string name(uint32_t item) const override { return files_->name(images_.at(item).file); }
  uint64_t version(uint32_t item) const override { return hash_of(images_.at(item).drawing); }

 private:
  std::shared_ptr<const Items> files_;
  AnnotatedImages images_;
};

void check_shapes(const AnnotatedImages& images, const Origin& origin) {
  int64_t objects = 0;
  int64_t boxes = 0;
  uint32_t file_with_box = 0;
  for (const AnnotatedImage& image : images) {
    for (const Shape& shape : image.drawing.shapes) {
      objects += shape.value != kIgnoredPixel;
      if (shape.is_box && boxes++ == 0) file_with_box = image.file;
    }
  }
  if (objects == 0 && boxes > 0) throw_only_boxes(origin.items->name(file_with_box));
  if (objects == 0) {
    throw InputError(fmt::format("{} marks no object", origin.items->name(images[0].file)),
                     "export the annotations again, with polygons or masks");
  }
  if (boxes == 0) return;
  log::warn(fmt::format(
      "{} of {} objects have only a box, such as one in {}. The pixels in those "
      "boxes are ignored",
      human_count(boxes), human_count(objects + boxes), origin.items->name(file_with_box)));
}

}  // namespace

MaskClasses::MaskClasses(const std::vector<std::string>& labels, std::string place)
    : names_{"background"}, values_{{"__ignore__", kIgnoredPixel}}, place_(std::move(place)) {
  for (const std::string& label : labels) {
    if (is_one_of(ascii_lower(label), {"background", "_background_", "__background__"})) {
      values_.emplace(label, 0);
    } else if (values_.emplace(label, names_.size()).second) {
      names_.push_back(label);
    }
  }
  if (names_.size() <= kIgnoredPixel) return;
  throw InputError(fmt::format("there are {} classes in {}, and masks can have {} beside the "
                               "background",
                               human_count(std::ssize(names_) - 1), place_, kIgnoredPixel - 1),
                   "merge or remove some classes");
}

uint8_t MaskClasses::value_of(const std::string& label, const std::string& file) const {
  if (const auto known = values_.find(label); known != values_.end()) return known->second;
  const std::string nearest = nearest_name(label, names_);
  throw InputError(fmt::format("{} has the label `{}`, which is not in {}", file, label, place_),
                   nearest.empty() ? "correct it, or add it there"
                                   : fmt::format("correct it, if it means `{}`", nearest));
}

Size checked_size(double width, double height) {
  if (std::min(width, height) < 0 || std::max(width, height) > kMaxImageSide ||
      width * height > kMaxImagePixels) {
    throw InputError(fmt::format("an image cannot have {}x{} pixels", width, height));
  }
  return {static_cast<int>(width), static_cast<int>(height)};
}

std::vector<uint32_t> stated_annotations(const Origin& origin, const SourceOptions& options) {
  std::vector<uint32_t> stated;
  for (std::string typed : options.annotations) {
    std::ranges::replace(typed, '\\', '/');
    if (typed.starts_with("./")) typed.erase(0, 2);
    std::vector<uint32_t> fitting;
    for (uint32_t file = 0; file < origin.files->size(); ++file) {
      if (origin.files->name(file) != name_of(typed)) continue;
      const std::string path = origin.shown(origin.files->path(file));
      if (path == typed || path.ends_with("/" + typed)) fitting.push_back(file);
    }
    if (const std::optional<uint32_t> exact = origin.files->find(typed)) fitting = {*exact};
    if (fitting.size() != 1) {
      throw InputError(fmt::format("data.annotations: {} has {} `{}`", origin.root.string(),
                                   fitting.empty() ? "no file" : "several files named", typed),
                       "give its path from data.root");
    }
    stated.push_back(fitting[0]);
  }
  return stated;
}

std::map<SplitRole, std::vector<uint32_t>> group_by_split(const FileList& files,
                                                          const std::vector<uint32_t>& members,
                                                          bool by_name) {
  std::map<SplitRole, std::vector<uint32_t>> groups;
  if (members.empty()) return groups;
  // The folders that all share, such as test_project/, name no split.
  const std::string common = common_folder(files, members);
  for (const uint32_t file : members) {
    SplitRole role = by_name ? role_of(files.name(file)) : SplitRole::none;
    for (const std::string_view part : split(*path_under(files.folder(file), common), '/')) {
      if (role == SplitRole::none) role = role_of(part);
    }
    groups[role].push_back(file);
  }
  const SplitRole first = groups.begin()->first;
  if (!groups.contains(SplitRole::train) && (first == SplitRole::none || groups.size() == 1)) {
    groups[SplitRole::train] = std::exchange(groups[first], {});
  }
  return groups;
}

void throw_only_boxes(const std::string& place, const std::string& other_way) {
  throw InputError(place + " has boxes and no outlines, and Ferry does not train detectors",
                   "to segment, export polygons or masks" + other_way);
}

void add_annotations(AnnotatedImages train,
                     const std::function<AnnotatedImages(SplitRole)>& read_split,
                     const Origin& origin, const SourceOptions& options, Layout& layout) {
  check_shapes(train, origin);
  AnnotatedImages all;
  const auto add = [&](AnnotatedImages images, std::vector<Sample>& samples) {
    std::ranges::stable_sort(images, {}, &AnnotatedImage::image);
    for (AnnotatedImage& image : images) {
      if (!samples.empty() && samples.back().item == image.image) {
        throw InputError(
            fmt::format("{} is annotated twice, the second time in {}",
                        origin.items->name(image.image), origin.items->name(image.file)),
            "remove one of the two");
      }
      samples.push_back({.item = image.image, .target = static_cast<uint32_t>(all.size())});
      all.push_back(std::move(image));
    }
  };
  add(std::move(train), layout.train);
  for (const SplitRole role : validation_roles(options)) {
    add(read_split(role), layout.val);
    if (layout.val.empty()) continue;
    layout.val_origin = role == SplitRole::val ? "val" : "test";
    break;
  }
  layout.target = TargetKind::mask;
  layout.base = image_folder(*origin.files);
  layout.drawn_masks = std::make_shared<DrawnMasks>(origin.items, std::move(all));
}

}  // namespace ferry::detail
