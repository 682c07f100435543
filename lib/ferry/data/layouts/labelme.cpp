// LabelMe's JSON: one file for each image, with the image's name.

#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include <openssl/evp.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>

#include <ferry/base/error.h>
#include <ferry/base/log.h>
#include <ferry/base/text.h>
#include <ferry/data/layouts/annotations.h>
#include <ferry/data/layouts/file_finder.h>
#include <ferry/image/mask.h>

namespace ferry::detail {
namespace {

// As in LabelMe's own masks.
constexpr float kLineWidth = 10;
constexpr float kPointRadius = 5;

struct Sheet {
  AnnotatedImage annotated;
  // One for each shape.
  std::vector<std::string> labels;
  bool has_only_rectangles = true;
};

std::vector<Point> circle(Point centre, float radius) {
  constexpr int kCorners = 128;
  std::vector<Point> outline(kCorners);
  for (int corner = 0; corner < kCorners; ++corner) {
    const float angle = 2 * std::numbers::pi_v<float> * static_cast<float>(corner) / kCorners;
    outline[corner] = {centre.x + radius * std::cos(angle), centre.y + radius * std::sin(angle)};
  }
  return outline;
}

// The AI tools store a PNG file of the object's box. Each run in a row becomes a rectangle.
std::vector<Shape> shapes_of_bitmap(const std::string& base64, Point corner) {
  std::vector<uint8_t> file(base64.size());
  const int size = EVP_DecodeBlock(file.data(), reinterpret_cast<const uint8_t*>(base64.data()),
                                   static_cast<int>(base64.size()));
  file.resize(std::max(size, 0));
  Mask mask;
  decode_mask(file, mask);
  std::vector<Shape> shapes;
  for (int y = 0; y < mask.size.height; ++y) {
    const uint32_t* row = &mask.values[static_cast<size_t>(y) * mask.size.width];
    for (int x = 0; x < mask.size.width; ++x) {
      const int start = x;
      while (x < mask.size.width && row[x] != 0) ++x;
      if (x == start) continue;
      const auto at = [&](int column, int line) {
        return checked_point(std::floor(corner.x) + column, std::floor(corner.y) + line);
      };
      shapes.push_back({.outline = rectangle(at(start, y), at(x, y + 1))});
    }
  }
  return shapes;
}

// LabelMe moves each point to the centre of its pixel, and counts the outline as inside.
std::vector<Shape> shapes_of(const nlohmann::json& entry, const std::string& kind) {
  std::vector<Point> points;
  for (const nlohmann::json& point : entry.at("points")) {
    points.push_back(checked_point(std::floor(point.at(0).get<double>()) + 0.5,
                                   std::floor(point.at(1).get<double>()) + 0.5));
  }
  if (kind == "polygon" || kind == "oriented_rectangle" ||
      (kind == "rectangle" && points.size() == 4)) {
    return {{.stroke = 1, .outline = points}};
  }
  if (kind == "line" || kind == "linestrip") {
    return {{.is_filled = false, .stroke = kLineWidth, .outline = points}};
  }
  if (kind == "point" && points.size() == 1) {
    return {{.outline = circle(points[0], kPointRadius + 0.5F)}};
  }
  if (points.size() == 2) {
    const Point first = points[0];
    const Point second = points[1];
    if (kind == "mask") return shapes_of_bitmap(entry.at("mask").get<std::string>(), first);
    if (kind == "rectangle") {
      const auto [left, right] = std::minmax(first.x, second.x);
      const auto [top, bottom] = std::minmax(first.y, second.y);
      return {{.outline = rectangle({left - 0.5F, top - 0.5F}, {right + 0.5F, bottom + 0.5F})}};
    }
    if (kind == "circle") {
      const float radius = std::hypot(second.x - first.x, second.y - first.y);
      return {{.outline = circle(first, radius + 0.5F)}};
    }
  }
  throw InputError(fmt::format("Ferry cannot draw a `{}` of {} points", kind, points.size()));
}

void parse_sheet(std::string_view text, Sheet& sheet) {
  const nlohmann::json root = nlohmann::json::parse(text);
  Drawing& drawing = sheet.annotated.drawing;
  if (root.value("imageWidth", nlohmann::json()).is_number()) {
    drawing.size =
        checked_size(root["imageWidth"].get<double>(), root.at("imageHeight").get<double>());
  }
  for (const nlohmann::json& entry : root.at("shapes")) {
    const bool has_kind = entry.value("shape_type", nlohmann::json()).is_string();
    const std::string kind = has_kind ? entry["shape_type"].get<std::string>() : "polygon";
    sheet.has_only_rectangles &= kind == "rectangle";
    std::ranges::move(shapes_of(entry, kind), std::back_inserter(drawing.shapes));
    sheet.labels.resize(drawing.shapes.size(),
                        std::string(trim(entry.at("label").get<std::string>())));
  }
}

// By JSON file: the image of that name beside it, or else the only one anywhere.
std::map<uint32_t, uint32_t> images_by_sheet(const Origin& origin) {
  const FileFinder finder(*origin.files, origin.decode);
  std::map<uint32_t, uint32_t> images;
  for (uint32_t file = 0; file < origin.files->size(); ++file) {
    if (extension_of(origin.files->name(file)) != ".json") continue;
    const std::string stem = origin.decode(without_extension(origin.files->path(file)));
    std::optional<uint32_t> image = finder.find(stem);
    if (!image) image = finder.find_anywhere(name_of(stem));
    if (image) images[file] = *image;
  }
  return images;
}

// LabelMe writes no file for an image that was passed over, so that may not be empty.
void warn_of_unannotated(const Origin& origin, const std::map<uint32_t, uint32_t>& images) {
  std::set<uint32_t> annotated;
  for (const auto& [sheet, image] : images) annotated.insert(image);
  std::vector<uint32_t> others;
  for (const FileList::Folder& folder : origin.files->folders()) {
    if (annotated.lower_bound(folder.first) == annotated.lower_bound(folder.end)) continue;
    for (uint32_t file = folder.first; file < folder.end; ++file) {
      if (origin.files->is_image(file) && !annotated.contains(file)) others.push_back(file);
    }
  }
  if (others.empty()) return;
  log::warn(fmt::format("{} images have no JSON file and are left out, such as {}",
                        human_count(others.size()), origin.items->name(others[0])));
}

MaskClasses classes_of(const std::vector<Sheet>& sheets, const Origin& origin,
                       const SourceOptions& options, Layout& layout) {
  const std::string& folder = origin.files->folder(sheets[0].annotated.file);
  for (const std::string_view place : {std::string_view(folder), parent_of(folder)}) {
    const std::string path = join_path(place, "labels.txt");
    if (const auto names = read_lines(origin, path, options, layout)) {
      return {*names, origin.shown(path)};
    }
  }
  std::set<std::string> labels;
  for (const Sheet& sheet : sheets) labels.insert(sheet.labels.begin(), sheet.labels.end());
  const std::vector<std::string> sorted = sorted_labels(labels);
  warn_of_spellings(sorted, origin.shown(folder));
  return {sorted, "the training annotations"};
}

}  // namespace

Reading read_labelme(const Origin& origin, const SourceOptions& options) {
  const std::map<uint32_t, uint32_t> images = images_by_sheet(origin);
  std::vector<uint32_t> files;
  files.reserve(images.size());
  for (const auto& [sheet, image] : images) files.push_back(sheet);
  auto splits = group_by_split(*origin.files, files, false);
  const std::vector<uint32_t> training = splits[SplitRole::train];
  if (training.empty()) return {.why_not = "no training image has a JSON file of its name"};
  origin.items->prefetch({training[0]});
  if (read_text(origin, training[0], options).find("\"shapes\"") == std::string::npos) {
    return {.why_not = origin.items->name(training[0]) + " has no `shapes`"};
  }

  Layout layout{.kind = "LabelMe shapes"};
  const auto read_sheets = [&](const std::vector<uint32_t>& members) {
    origin.items->prefetch(members);
    std::vector<Sheet> sheets;
    for (const uint32_t file : members) {
      const std::string text = read_text(origin, layout.other_files.emplace_back(file), options);
      try {
        parse_sheet(text, sheets.emplace_back(Sheet{{images.at(file), file}}));
      } catch (const std::exception& error) {
        throw InputError(fmt::format("cannot use {}: {}", origin.items->name(file), error.what()),
                         "open it in LabelMe, correct it and save it again");
      }
    }
    return sheets;
  };
  std::vector<Sheet> train = read_sheets(training);
  const MaskClasses classes = classes_of(train, origin, options, layout);
  layout.classes = classes.names();
  if (options.layout == "auto" && layout.classes.size() > 1 &&
      std::ranges::all_of(train, &Sheet::has_only_rectangles)) {
    throw_only_boxes(origin.shown(origin.files->folder(training[0])),
                     "; or to fill the rectangles, set data.layout=labelme");
  }
  const auto with_values = [&](std::vector<Sheet> sheets) {
    AnnotatedImages annotated;
    for (Sheet& sheet : sheets) {
      const std::string file = origin.items->name(sheet.annotated.file);
      for (size_t at = 0; at < sheet.labels.size(); ++at) {
        sheet.annotated.drawing.shapes[at].value = classes.value_of(sheet.labels[at], file);
      }
      annotated.push_back(std::move(sheet.annotated));
    }
    return annotated;
  };
  warn_of_unannotated(origin, images);
  add_annotations(
      with_values(std::move(train)),
      [&](SplitRole role) { return with_values(read_sheets(splits[role])); }, origin, options,
      layout);
  return {std::move(layout)};
}

}  // namespace ferry::detail
