// COCO's JSON: one file for each split, with polygons or run lengths for each object.

#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <istream>
#include <set>

#include <ferry/base/encoding.h>
#include <ferry/base/error.h>
#include <ferry/base/log.h>
#include <ferry/base/text.h>
#include <ferry/data/layouts/annotations.h>
#include <ferry/data/layouts/file_finder.h>

namespace ferry::detail {
namespace {

using nlohmann::json;

// More are likely to be one for each image, in another format.
constexpr size_t kMostCocoFiles = 16;

// Tools write ids as numbers or as text.
std::string id_text(const json& id) { return id.is_string() ? id.get<std::string>() : id.dump(); }

// Each character holds five bits of a signed number, lowest first, and a sixth that says whether
// more follow. From the fourth run on, the number is the change from the run two places before.
std::vector<int64_t> unpack_runs(std::string_view packed) {
  constexpr int kMostBits = 35;
  std::vector<int64_t> runs;
  int64_t number = 0;
  int bits = 0;
  for (const char character : packed) {
    const int code = character - '0';
    if (code < 0 || code > 63 || bits == kMostBits) throw InputError("run lengths are damaged");
    number += int64_t{code % 32} << bits;
    bits += 5;
    if (code >= 32) continue;
    if (code >= 16) number -= int64_t{1} << bits;
    runs.push_back(number + (runs.size() >= 3 ? runs[runs.size() - 2] : 0));
    if (runs.back() < 0 || runs.back() > UINT32_MAX) throw InputError("run lengths are damaged");
    number = bits = 0;
  }
  return runs;
}

// Reads text once, and gives the memory behind it back to the system. So a very large file and the
// shapes that are made from it are never both whole in memory.
class ConsumedText : public std::streambuf {
 public:
  explicit ConsumedText(std::span<char> text) : rest_(text) {}

 private:
  int_type underflow() override {
    constexpr size_t kPartBytes = 16 << 20;
    const size_t page = sysconf(_SC_PAGESIZE);
    void* read = eback();
    size_t bytes = egptr() - eback();
    if (std::align(page, page, read, bytes) != nullptr)
      madvise(read, bytes / page * page, MADV_DONTNEED);
    const std::span part = rest_.first(std::min(rest_.size(), kPartBytes));
    rest_ = rest_.subspan(part.size());
    setg(part.data(), part.data(), part.data() + part.size());
    return part.empty() ? traits_type::eof() : traits_type::to_int_type(part[0]);
  }

  std::span<char> rest_;
};

// The content of one file. Each entry of its lists is converted as soon as it has been parsed,
// because a whole document would take ten times the file's size.
struct CocoFile {
  struct Object {
    Shape shape;
    const std::string* category = nullptr;
  };

  struct Picture {
    std::string path;
    Size size;
    // Of the run lengths, which some tools give before the picture.
    Size runs_size;
    std::vector<Object> objects;
  };

  struct Category {
    std::string name;
    std::string parent;
    double order = 0;
  };

  uint32_t file = 0;
  std::map<std::string, Picture> pictures;
  std::map<std::string, Category> categories;
  std::set<std::string> used_categories;

  void parse(std::span<char> text) {
    std::string list;
    const auto take = [&](int depth, json::parse_event_t event, json& value) {
      if (depth == 1 && event == json::parse_event_t::key) list = value.get<std::string>();
      if (depth != 2 || event != json::parse_event_t::object_end) return true;
      if (list == "images" && value.contains("file_name")) add_picture(value);
      if (list == "categories") add_category(value);
      if (list == "annotations" && value.contains("category_id")) add_object(value);
      return false;
    };
    ConsumedText buffer(text);
    std::istream stream(&buffer);
    std::ignore = json::parse(stream, take);
  }

  void add_picture(const json& entry) {
    Picture& picture = pictures[id_text(entry.at("id"))];
    if (!picture.path.empty()) throw InputError("two images have the id " + entry["id"].dump());
    picture.path = entry["file_name"].get<std::string>();
    std::ranges::replace(picture.path, '\\', '/');
    if (entry.value("width", json()).is_number()) {
      picture.size = checked_size(entry["width"].get<double>(), entry.at("height").get<double>());
    }
  }

  void add_category(const json& entry) {
    const json& id = entry.at("id");
    categories[id_text(id)] = {id_text(entry.at("name")),
                               id_text(entry.value("supercategory", json())),
                               id.is_number() ? id.get<double>() : 0};
  }

  void add_object(const json& entry) {
    Picture& picture = pictures[id_text(entry.at("image_id"))];
    const std::string* category = &*used_categories.insert(id_text(entry["category_id"])).first;
    const json crowd = entry.value("iscrowd", json());
    if (crowd == 1 || crowd == true) category = nullptr;
    const size_t before = picture.objects.size();
    if (const auto found = entry.find("segmentation"); found != entry.end()) {
      if (found->is_object()) {
        picture.objects.push_back({{.runs = runs_of(*found, picture)}, category});
      } else if (!found->empty()) {
        const bool is_flat = found->front().is_number();
        for (const json& polygon : is_flat ? json::array({*found}) : *found) {
          if (polygon.size() >= 6)
            picture.objects.push_back({{.outline = outline_of(polygon)}, category});
        }
      }
    }
    if (picture.objects.size() > before || entry.value("bbox", json()).size() != 4) return;
    const std::vector<Point> box = outline_of(entry["bbox"]);
    picture.objects.push_back(
        {{.is_box = true,
          .outline = rectangle(box[0], {box[0].x + box[1].x, box[0].y + box[1].y})}});
  }

  static std::vector<Point> outline_of(const json& numbers) {
    if (numbers.size() % 2 == 1) throw InputError("a polygon has an odd number of coordinates");
    std::vector<Point> outline(numbers.size() / 2);
    for (size_t at = 0; at < outline.size(); ++at) {
      outline[at] =
          checked_point(numbers.at(2 * at).get<double>(), numbers.at(2 * at + 1).get<double>());
    }
    return outline;
  }

  static std::vector<uint32_t> runs_of(const json& encoded, Picture& picture) {
    const json& sides = encoded.at("size");
    const Size size = checked_size(sides.at(1).get<double>(), sides.at(0).get<double>());
    const json& counts = encoded.at("counts");
    std::vector<uint32_t> runs;
    int64_t left = size.area();
    for (const int64_t run : counts.is_string() ? unpack_runs(counts.get<std::string>())
                                                : counts.get<std::vector<int64_t>>()) {
      if (run < 0 || run > left) throw InputError("run lengths go beyond their image");
      left -= run;
      runs.push_back(run);
    }
    if (picture.runs_size.area() > 0 && picture.runs_size != size) {
      throw InputError("the run lengths of one image have different sizes");
    }
    picture.runs_size = size;
    return runs;
  }
};

// Returns the one file among `candidates` that has COCO's objects, if there is any.
std::optional<CocoFile> read_coco_file(const std::vector<uint32_t>& candidates,
                                       const Origin& origin, const SourceOptions& options) {
  std::optional<CocoFile> found;
  origin.items->prefetch(candidates);
  for (const uint32_t file : candidates) {
    CocoFile coco{file};
    // The file may be very large, so UTF-8 is parsed where it lies.
    Record record;
    origin.items->read(file, record);
    std::string decoded;
    std::string_view text = as_text(record.bytes);
    std::span own(reinterpret_cast<char*>(record.bytes.data()), text.size());
    if (!is_utf8(text) || text.find('\0') != text.npos) {
      text = decoded = decode_text(text, origin.items->name(file), options.encoding);
      own = decoded;
    }
    const bool has_objects = text.find("\"category_id\"") != text.npos;
    try {
      coco.parse(own);
    } catch (const std::exception& error) {
      if (!has_objects && options.layout == "auto") continue;
      throw InputError(
          fmt::format("{} is not valid COCO JSON: {}", origin.items->name(file), error.what()),
          "export or download it again");
    }
    if (coco.used_categories.empty()) continue;
    if (found) {
      throw InputError(fmt::format("both {} and {} have annotations for the same split",
                                   origin.items->name(found->file), origin.items->name(file)),
                       "name the files in data.annotations=[TRAINING.json, VALIDATION.json]");
    }
    found = std::move(coco);
  }
  return found;
}

// Roboflow adds a category that is only the parent of the others.
std::vector<std::string> category_names(const CocoFile& coco) {
  std::set<std::string> parents;
  for (const auto& [id, category] : coco.categories) {
    if (category.parent != category.name) parents.insert(category.parent);
  }
  std::multimap<double, std::string> ordered;
  for (const auto& [id, category] : coco.categories) {
    if (coco.used_categories.contains(id) || !parents.contains(category.name)) {
      ordered.emplace(category.order, category.name);
    }
  }
  std::vector<std::string> names;
  for (const auto& [order, name] : ordered) names.push_back(name);
  return names;
}

Drawing drawing_of(CocoFile::Picture picture, const std::map<std::string, uint8_t>& values,
                   const std::string& file) {
  Drawing drawing{picture.runs_size.area() > 0 ? picture.runs_size : picture.size};
  if (picture.size.area() > 0 && picture.size != drawing.size) {
    throw InputError(fmt::format("{}: {} is {}x{}, but its run lengths are for {}x{}", file,
                                 picture.path, picture.size.width, picture.size.height,
                                 drawing.size.width, drawing.size.height),
                     "export the annotations again; COCO's `size` is [height, width]");
  }
  for (auto& [shape, category] : picture.objects) {
    shape.value = category == nullptr ? kIgnoredPixel : values.at(*category);
    drawing.shapes.push_back(std::move(shape));
  }
  sort_by_area(drawing);
  return drawing;
}

AnnotatedImages images_of(CocoFile coco, const MaskClasses& classes, const FileFinder& finder,
                          const Origin& origin, Layout& layout) {
  LabelList list{.file = origin.items->name(coco.file)};
  const auto unlisted = [&](const char* what, const std::string& id) {
    return InputError(
        fmt::format("{} has objects for the {} {}, which it does not list", list.file, what, id),
        "export the annotations again");
  };
  std::map<std::string, uint8_t> values;
  for (const std::string& id : coco.used_categories) {
    if (!coco.categories.contains(id)) throw unlisted("category", id);
    values[id] = classes.value_of(coco.categories[id].name, list.file);
  }
  for (const auto& [id, picture] : coco.pictures) {
    if (picture.path.empty()) throw unlisted("image", id);
    list.rows.push_back({picture.path});
  }
  const auto files = finder.find_rows(list, origin.files->folder(coco.file));
  AnnotatedImages images;
  std::vector<std::string> missing;
  for (auto& [id, picture] : coco.pictures) {
    if (const std::optional<uint32_t> image = files[images.size() + missing.size()]) {
      images.push_back({*image, coco.file, drawing_of(std::move(picture), values, list.file)});
    } else {
      missing.push_back(picture.path);
    }
  }
  layout.other_files.push_back(coco.file);
  if (missing.empty()) return images;
  const std::string problem =
      fmt::format("{} of the {} images in {} are missing, such as {}", human_count(missing.size()),
                  human_count(files.size()), list.file, missing[0]);
  if (100 * missing.size() > files.size()) {
    throw InputError(problem, "set data.root to a folder that holds both the images and that file");
  }
  log::warn(problem + ". They are left out");
  return images;
}

std::map<SplitRole, std::vector<uint32_t>> coco_candidates(const Origin& origin,
                                                           const SourceOptions& options) {
  const FileList& files = *origin.files;
  const auto is_json = [&](uint32_t file) { return extension_of(files.name(file)) == ".json"; };
  std::vector<uint32_t> all = stated_annotations(origin, options);
  if (!all.empty()) {
    if (!is_json(all[0])) return {};
    return {{SplitRole::train, {all[0]}}, {SplitRole::val, {all.begin() + 1, all.end()}}};
  }
  for (uint32_t file = 0; file < files.size(); ++file) {
    if (is_json(file)) all.push_back(file);
  }
  // COCO's own download has captions and key points too.
  const auto has_instances = [&](uint32_t file) {
    return files.name(file).starts_with("instances");
  };
  if (std::ranges::any_of(all, has_instances)) std::erase_if(all, std::not_fn(has_instances));
  return group_by_split(files, all, true);
}

}  // namespace

Reading read_coco(const Origin& origin, const SourceOptions& options) {
  auto candidates = coco_candidates(origin, options);
  std::optional<CocoFile> train;
  if (candidates[SplitRole::train].size() <= kMostCocoFiles) {
    train = read_coco_file(candidates[SplitRole::train], origin, options);
  }
  if (!train) return {.why_not = "there is no COCO JSON file with objects to train on"};
  const MaskClasses classes(category_names(*train), origin.items->name(train->file));
  const FileFinder finder(*origin.files, origin.decode);
  Layout layout{.kind = "COCO JSON", .classes = classes.names()};
  const auto read_split = [&](SplitRole role) {
    std::optional<CocoFile> coco = read_coco_file(candidates[role], origin, options);
    return coco ? images_of(std::move(*coco), classes, finder, origin, layout) : AnnotatedImages();
  };
  add_annotations(images_of(std::move(*train), classes, finder, origin, layout), read_split, origin,
                  options, layout);
  return {std::move(layout)};
}

}  // namespace ferry::detail
