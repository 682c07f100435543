#include <ferry/models/registry.h>

#include <algorithm>
#include <map>
#include <mutex>

#include <ferry/base/error.h>
#include <ferry/base/text.h>
#include <ferry/models/detail/builtin.h>

namespace ferry {
namespace {

struct Entry {
  ModelKind kind;
  ModelFactory factory;
};
using Entries = std::map<std::string, Entry>;

Entries builtin_models() {
  Entries models;
  models["small_cnn"] = {ModelKind::classification, make_small_cnn};
  for (const int depth : {18, 34, 50}) {
    const std::string name = "resnet" + std::to_string(depth);
    models[name] = {ModelKind::classification, std::bind_front(make_resnet, depth)};
    models["unet_" + name] = {ModelKind::segmentation, std::bind_front(make_resnet_unet, depth)};
  }
  for (const int variant : {0, 1, 2, 3}) {
    models["efficientnet_b" + std::to_string(variant)] = {
        ModelKind::classification, std::bind_front(make_efficientnet, variant)};
  }
  models["deeplabv3_resnet50"] = {ModelKind::segmentation, make_deeplabv3};
  models["unet"] = {ModelKind::segmentation, make_unet};
  return models;
}

bool is_resnet(const ModelOptions& options) { return options.name.starts_with("resnet"); }

std::mutex entries_mutex;

Entries& entries() {
  static Entries models = builtin_models();
  return models;
}

Entry find_entry(const std::string& name) {
  {
    const std::lock_guard lock(entries_mutex);
    if (const auto found = entries().find(name); found != entries().end()) return found->second;
  }
  const std::vector<std::string> names = model_names();
  const std::string nearest = nearest_name(name, names);
  throw InputError("unknown model `" + name + "`", nearest.empty()
                                                       ? "choose from " + join(names)
                                                       : "did you mean `" + nearest + "`?");
}

}  // namespace

void register_model(const std::string& name, ModelKind kind, ModelFactory factory) {
  const std::lock_guard lock(entries_mutex);
  if (!entries().emplace(name, Entry{kind, std::move(factory)}).second) {
    throw Error("a model named `" + name + "` is already registered", "choose another name");
  }
}

std::vector<std::string> model_names() {
  const std::lock_guard lock(entries_mutex);
  std::vector<std::string> names;
  for (const auto& [name, entry] : entries()) names.push_back(name);
  return names;
}

ModelKind model_kind(const std::string& name) { return find_entry(name).kind; }

void declare(Keys& keys, ModelOptions& options) {
  keys.choose("name", options.name, model_names());
  keys.choose<Stem>(
      "stem", options.stem,
      {{"auto", Stem::automatic}, {"standard", Stem::standard}, {"small", Stem::small}});
  if (options.stem == Stem::small && !is_resnet(options) &&
      builtin_models().contains(options.name)) {
    keys.reject("stem", options.name + " has no small stem",
                "remove `model.stem`, or choose a ResNet");
  }
}

void fit_to_data(ModelOptions& options, const ModelShape& shape) {
  if (options.stem != Stem::automatic) return;
  // Small photographs, as in CIFAR, lose too much to the standard stem. Digits and the like do not.
  const int side = std::max(shape.height, shape.width);
  const bool small_photographs = shape.channels >= 3 && side >= 32 && side <= 64;
  options.stem = small_photographs && is_resnet(options) ? Stem::small : Stem::standard;
}

Model make_model(const ModelOptions& options, const ModelShape& shape) {
  if (std::min({shape.channels, shape.classes, shape.height, shape.width}) < 1) {
    throw InputError("a model needs at least one channel, class, row and column");
  }
  ModelOptions fitted = options;
  fit_to_data(fitted, shape);
  return find_entry(options.name).factory(fitted, shape);
}

}  // namespace ferry
