// YOLO's polygons: a text file for each image, and a YAML file that names classes and splits.

#include <fmt/core.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <filesystem>

#include <ferry/base/encoding.h>
#include <ferry/base/error.h>
#include <ferry/base/log.h>
#include <ferry/base/text.h>
#include <ferry/data/layouts/annotations.h>
#include <ferry/data/layouts/file_finder.h>

namespace ferry::detail {
namespace {

// Tools let an outline pass a little beyond the image. Larger values are pixels, not fractions.
constexpr double kLargestFraction = 1.5;

struct YoloConfig {
  uint32_t file = 0;
  std::map<int, std::string> names;
  // Folders of images, or text files that list images.
  std::map<SplitRole, std::vector<std::string>> splits;
};

std::optional<YoloConfig> parse_yolo_config(const std::string& text, uint32_t file) {
  const YAML::Node root = YAML::Load(text);
  if (!root.IsMap() || !root["names"]) return std::nullopt;
  if (root["kpt_shape"]) throw InputError("it is for key points, which Ferry does not train on");
  YoloConfig config{file};
  const YAML::Node names = root["names"];
  for (const auto& entry : names) {
    const int id = names.IsMap() ? entry.first.as<int>() : static_cast<int>(config.names.size());
    config.names[id] = names.IsMap() ? entry.second.as<std::string>() : entry.as<std::string>();
  }
  for (const char* key : {"train", "val", "valid", "test"}) {
    const YAML::Node paths = root[key];
    if (!paths || paths.IsNull()) continue;
    config.splits[role_of(key)] = paths.IsSequence() ? paths.as<std::vector<std::string>>()
                                                     : std::vector{paths.as<std::string>()};
  }
  return config;
}

std::optional<YoloConfig> find_yolo_config(const Origin& origin, const SourceOptions& options) {
  std::vector<uint32_t> candidates = stated_annotations(origin, options);
  for (uint32_t file = 0; options.annotations.empty() && file < origin.files->size(); ++file) {
    if (is_one_of(extension_of(origin.files->name(file)), {".yaml", ".yml"}))
      candidates.push_back(file);
  }
  origin.items->prefetch(candidates);
  std::optional<YoloConfig> found;
  for (const uint32_t file : candidates) {
    const std::string text = read_text(origin, file, options);
    std::optional<YoloConfig> config;
    try {
      config = parse_yolo_config(text, file);
    } catch (const std::exception& error) {
      throw InputError(fmt::format("cannot use {}: {}", origin.items->name(file), error.what()),
                       "it needs `names`, `train` and `val`, and labels that are polygons");
    }
    if (config && found) {
      throw InputError(fmt::format("both {} and {} describe a YOLO dataset",
                                   origin.items->name(found->file), origin.items->name(file)),
                       "name one in data.annotations=[FILE.yaml]");
    }
    if (config) found = std::move(config);
  }
  return found;
}

// A line is a class's id, and then a box or the corners of a polygon.
Shape parse_yolo_line(std::string_view line, const std::map<int, uint8_t>& values) {
  std::vector<double> numbers;
  for (const std::string_view word : split(line, ' ')) {
    if (word.empty()) continue;
    const auto [stop, error] =
        std::from_chars(word.data(), word.data() + word.size(), numbers.emplace_back());
    if (error != std::errc() || stop != word.data() + word.size())
      throw InputError(fmt::format("`{}` is not a number", word));
  }
  if (numbers.size() < 5 || numbers.size() % 2 == 0) {
    throw InputError(fmt::format("the line has {} numbers", numbers.size()));
  }
  const double id = numbers[0];
  if (!(std::abs(id) < 1e9) || id != std::floor(id) || !values.contains(static_cast<int>(id))) {
    throw InputError(fmt::format("the class {} has no name", id));
  }
  Shape shape{.value = values.at(static_cast<int>(id))};
  shape.outline.reserve(numbers.size() / 2);
  for (size_t at = 1; at < numbers.size(); at += 2) {
    const Point point = shape.outline.emplace_back(checked_point(numbers[at], numbers[at + 1]));
    if (std::max(std::abs(point.x), std::abs(point.y)) > kLargestFraction) {
      throw InputError(fmt::format("the point ({}, {}) is not between 0 and 1", point.x, point.y));
    }
  }
  if (shape.outline.size() > 2) return shape;
  const auto [x, y] = shape.outline[0];
  const auto [width, height] = shape.outline[1];
  return {.value = kIgnoredPixel,
          .is_box = true,
          .outline = rectangle({x - width / 2, y - height / 2}, {x + width / 2, y + height / 2})};
}

class YoloReader {
 public:
  YoloReader(const Origin& origin, const SourceOptions& options)
      : origin_(origin), files_(*origin.files), options_(options), finder_(files_, origin.decode) {}

  Reading read() {
    std::vector<uint32_t> labelled;
    for (uint32_t file = 0; file < files_.size(); ++file) {
      if (files_.is_image(file) && label_file(file)) labelled.push_back(file);
    }
    if (labelled.empty()) return {.why_not = "no image has a text file in labels/ or beside it"};
    config_ = find_yolo_config(origin_, options_);
    if (!read_names(*label_file(labelled[0]))) {
      return {.why_not = "there is no data.yaml or classes.txt that names the classes"};
    }
    if (!config_ || !config_->splits.contains(SplitRole::train)) split_by_folder(labelled);
    const std::vector<uint32_t> train = images_in(SplitRole::train);
    if (train.empty()) return {.why_not = "found no training images"};
    const auto read_split = [&](SplitRole role) {
      const std::vector<uint32_t> images = images_in(role);
      // Sample datasets name one folder for both.
      return images == train ? AnnotatedImages() : annotate(images);
    };
    add_annotations(annotate(train), read_split, origin_, options_, layout_);
    return {std::move(layout_)};
  }

 private:
  std::optional<uint32_t> label_file(uint32_t image) const {
    const std::string beside = origin_.decode(without_extension(files_.path(image))) + ".txt";
    const size_t at = ascii_lower("/" + beside).rfind("/images/");
    const std::optional<uint32_t> apart =
        at == beside.npos ? std::nullopt
                          : finder_.find(std::string(beside).replace(at, 6, "labels"));
    return apart ? apart : finder_.find(beside);
  }

  // Without a YAML file, they are in classes.txt, beside the labels or above them.
  bool read_names(uint32_t label) {
    std::map<int, std::string> names;
    std::string place;
    if (config_) {
      names = config_->names;
      place = origin_.items->name(layout_.other_files.emplace_back(config_->file));
    }
    for (std::string_view folder = files_.folder(label); names.empty();
         folder = parent_of(folder)) {
      const std::string path = join_path(folder, "classes.txt");
      place = origin_.shown(path);
      for (std::string& name :
           read_lines(origin_, path, options_, layout_).value_or(std::vector<std::string>())) {
        names.emplace(names.size(), std::move(name));
      }
      if (folder.empty()) break;
    }
    std::vector<std::string> labels;
    labels.reserve(names.size());
    for (const auto& [id, name] : names) labels.push_back(name);
    const MaskClasses classes(labels, place);
    for (const auto& [id, name] : names) values_[id] = classes.value_of(name, place);
    layout_.classes = classes.names();
    return !names.empty();
  }

  // An image with no text file shows only background, if others in its folder have one.
  void split_by_folder(const std::vector<uint32_t>& labelled) {
    std::vector<uint32_t> images;
    for (const FileList::Folder& folder : files_.folders()) {
      const auto first = std::ranges::lower_bound(labelled, folder.first);
      if (first == labelled.end() || *first >= folder.end) continue;
      for (uint32_t file = folder.first; file < folder.end; ++file) {
        if (files_.is_image(file)) images.push_back(file);
      }
    }
    by_folder_ = group_by_split(files_, images, false);
  }

  std::vector<uint32_t> images_in(SplitRole role) {
    if (!by_folder_.empty()) return by_folder_[role];
    std::vector<uint32_t> images;
    for (const std::string& path : config_->splits[role]) {
      // Exports name a test split whether or not they have one.
      if (add_images(path, images) || role == SplitRole::test) continue;
      const std::string problem = fmt::format("{} names `{}`, and there are no images there",
                                              origin_.items->name(config_->file), path);
      if (role == SplitRole::train)
        throw InputError(problem, "write the path from the folder of that file");
      log::warn(problem);
    }
    std::ranges::sort(images);
    images.erase(std::unique(images.begin(), images.end()), images.end());
    return images;
  }

  // The path often starts on another PC, so its first parts are dropped until it leads somewhere.
  bool add_images(std::string typed, std::vector<uint32_t>& images) {
    std::ranges::replace(typed, '\\', '/');
    typed = (std::filesystem::path(typed) / "x").lexically_normal().parent_path();
    const size_t before = images.size();
    for (std::string_view rest = typed; images.size() == before;) {
      const std::string path = join_path(files_.folder(config_->file), rest);
      extension_of(rest) == ".txt" ? add_listed(path, images) : add_folder(path, images);
      if (rest.find('/') == rest.npos) break;
      rest.remove_prefix(rest.find('/') + 1);
    }
    return images.size() > before;
  }

  void add_folder(const std::string& path, std::vector<uint32_t>& images) const {
    std::string wanted = fold_name(path);
    if (wanted.ends_with('/')) wanted.pop_back();
    for (const FileList::Folder& folder : files_.folders()) {
      if (!path_under(fold_name(origin_.decode(folder.path)), wanted)) continue;
      for (uint32_t file = folder.first; file < folder.end; ++file) {
        if (files_.is_image(file)) images.push_back(file);
      }
    }
  }

  void add_listed(const std::string& path, std::vector<uint32_t>& images) {
    LabelList list{.file = origin_.shown(path)};
    for (std::string& line :
         read_lines(origin_, path, options_, layout_).value_or(std::vector<std::string>())) {
      std::ranges::replace(line, '\\', '/');
      list.rows.push_back({line.starts_with("./") ? line.substr(2) : line});
    }
    if (list.rows.empty()) return;
    const auto found = finder_.find_rows(list, std::string(parent_of(path)));
    for (size_t at = 0; at < found.size(); ++at) {
      if (!found[at]) {
        throw InputError(
            fmt::format("{} lists {}, which is missing", list.file, list.rows[at].path),
            "restore the image, or delete the line");
      }
      images.push_back(*found[at]);
    }
  }

  AnnotatedImages annotate(const std::vector<uint32_t>& images) {
    AnnotatedImages annotated;
    std::vector<uint32_t> labels;
    for (const uint32_t image : images) {
      const std::optional<uint32_t> label = label_file(image);
      annotated.push_back({image, label.value_or(image), {.is_relative = true}});
      if (label) labels.push_back(*label);
    }
    if (labels.empty()) {
      if (layout_.train.empty()) {
        throw InputError(
            origin_.items->name(images[0]) + " has no labels, nor has any training image",
            "put a text file for each image in labels/, beside images/");
      }
      return {};
    }
    origin_.items->prefetch(labels);
    for (AnnotatedImage& image : annotated) {
      if (image.file != image.image) read_shapes(image);
    }
    if (labels.size() < images.size()) {
      const auto has_none = [](const AnnotatedImage& image) { return image.file == image.image; };
      log::warn(fmt::format(
          "{} of {} images have no label file, such as {}. They count as all background",
          human_count(images.size() - labels.size()), human_count(images.size()),
          origin_.items->name(std::ranges::find_if(annotated, has_none)->image)));
    }
    return annotated;
  }

  void read_shapes(AnnotatedImage& image) {
    std::string text = read_text(origin_, layout_.other_files.emplace_back(image.file), options_);
    std::ranges::replace(text, '\t', ' ');
    int number = 0;
    for (const std::string_view line : split(text, '\n')) {
      ++number;
      if (trim(line).empty()) continue;
      try {
        image.drawing.shapes.push_back(parse_yolo_line(trim(line), values_));
      } catch (const InputError& error) {
        throw InputError(
            fmt::format("{}:{}: {}", origin_.items->name(image.file), number, error.what()),
            "a line is a class's id and then x y for each corner, as fractions of the image");
      }
    }
    sort_by_area(image.drawing);
  }

  const Origin& origin_;
  const FileList& files_;
  const SourceOptions& options_;
  FileFinder finder_;
  std::optional<YoloConfig> config_;
  std::map<SplitRole, std::vector<uint32_t>> by_folder_;
  std::map<int, uint8_t> values_;
  Layout layout_{.kind = "YOLO polygons"};
};

}  // namespace

Reading read_yolo(const Origin& origin, const SourceOptions& options) {
  return YoloReader(origin, options).read();
}

}  // namespace ferry::detail
