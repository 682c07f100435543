#include <ferry/models/registry.h>

#include <algorithm>
#include <map>

#include <ferry/base/error.h>
#include <ferry/config/catalog.h>
#include <ferry/models/detail/builtin.h>
#include <ferry/models/entry.h>

// The models of a family are added by the function add_FAMILY, in a file of its own.
#define FERRY_MODELS(family)               \
  do {                                     \
    extern void add_##family(ModelTable&); \
    add_##family(models);                  \
  } while (false)

namespace ferry {

static ModelTable built_in_models() {
  ModelTable models;
  FERRY_MODELS(small_cnn);
  FERRY_MODELS(resnets);
  FERRY_MODELS(efficientnets);
  FERRY_MODELS(mobilenets);
  FERRY_MODELS(convnexts);
  FERRY_MODELS(vision_transformers);
  FERRY_MODELS(unets);
  FERRY_MODELS(deeplab);
  FERRY_MODELS(bert);
  FERRY_MODELS(exported);
  const auto refuse = [](const ModelOptions&, const ModelShape&) -> Model {
    throw InputError(
        "model.name=auto takes the model from `model.weights`, and there are none here",
        "name the model, such as model.name=convnext_tiny");
  };
  // It accepts every option, and the model that the weights choose has the last word.
  models[kModelOfWeights] = {
      .make = refuse, .drop_path = 0, .has_checkpointing = true, .is_recent = true};
  return models;
}

namespace {

constexpr const char* kScripted = "torchscript";

Catalog<ModelEntry>& models() {
  static Catalog<ModelEntry> catalog("model", kScripted, built_in_models());
  return catalog;
}

}  // namespace

void detail::add_model(const std::string& name, ModelKind kind, Recipe<Model, ModelShape> recipe) {
  const auto make = [make = recipe.make](const ModelOptions& options, const ModelShape& shape) {
    return make(options.options, shape);
  };
  models().add(name,
               {.kind = kind,
                .make = make,
                .is_built_in = false,
                .declare_options = std::move(recipe.declare_options)},
               &ModelEntry::is_recent);
}

const ModelEntry& model_entry(const std::string& name) {
  static const ModelEntry scripted = scripted_model();
  return name == kScripted ? scripted : models().at(name);
}

bool follows_weights(const std::string& name) {
  return name == kModelOfWeights && model_entry(name).is_built_in;
}

std::vector<std::string> all_model_names() {
  std::vector<std::string> names = models().names();
  std::erase_if(names, [](const std::string& name) {
    return follows_weights(name) || model_entry(name).has_file;
  });
  return names;
}

// Programs written against the first release give images to every model in this list.
std::vector<std::string> model_names() {
  std::vector<std::string> names = all_model_names();
  std::erase_if(names, [](const std::string& name) { return model_entry(name).reads_text; });
  return names;
}

ModelKind model_kind(const std::string& name) {
  return models().at(name).kind.value_or(ModelKind::custom);
}

void declare(Keys& keys, ModelOptions& options) {
  keys.about("The model. auto follows model.weights.")
      .choose("name", options.name, models().choices());
  const ModelEntry& entry = model_entry(options.name);
  keys.about("A ResNet's first layers. small suits small images.")
      .choose<Stem>(
          "stem", options.stem,
          {{"auto", Stem::automatic}, {"standard", Stem::standard}, {"small", Stem::small}});
  if (options.stem == Stem::small && !entry.has_small_stem) {
    keys.reject("stem", options.name + " has no small stem",
                "remove `model.stem`, or choose a ResNet");
  }
  keys.with(detail::kMayChange | detail::kPerHost)
      .about("The file of an exported or TorchScript model.")
      .add("file", options.file);
  if (entry.has_file && options.file.empty()) {
    const char* writer = entry.is_graph ? "ferry.export_model(model, example, FILE)"
                                        : "torch.jit.script(model).save(FILE)";
    keys.reject("name", "is " + options.name + ", which needs `model.file`",
                c10::str("set it to a file that ", writer, " wrote"));
  } else if (!entry.has_file && !options.file.empty()) {
    keys.reject("file", "is only for model.name=torchscript or model.name=exported",
                "set that too; for weights alone, give model.weights");
  }
  keys.with(detail::kTrainingOnly)
      .about("Stochastic depth: the probability of skipping the last block.")
      .add("drop_path", options.drop_path, Range::fraction());
  keys.with(detail::kTuning)
      .about("Saves memory by running each block twice.")
      .add("checkpointing", options.checkpointing);
  if (entry.declare_options) entry.declare_options(keys, options.options);
}

void fit_to_data(ModelOptions& options, const ModelShape& shape) {
  const ModelEntry& entry = model_entry(options.name);
  if (options.drop_path > 0 && !entry.drop_path) {
    throw InputError("`model.drop_path` is set, and " + options.name + " has no stochastic depth",
                     "set model.drop_path=auto");
  }
  if (options.checkpointing && !entry.has_checkpointing) {
    throw InputError("`model.checkpointing` is for ConvNeXt and ViT, and not for " + options.name,
                     "set model.checkpointing=false; a lower data.batch_size also saves memory");
  }
  if (!options.drop_path) options.drop_path = entry.drop_path;
  if (options.stem != Stem::automatic) return;
  // Small photographs, as in CIFAR, lose too much to the standard stem. Digits and the like do not.
  const int side = std::max(shape.height, shape.width);
  const bool small_photographs = shape.channels >= 3 && side >= 32 && side <= 64;
  options.stem = small_photographs && entry.has_small_stem ? Stem::small : Stem::standard;
}

Model make_model(const ModelOptions& options, const ModelShape& shape) {
  if (std::min({shape.channels, shape.classes, shape.height, shape.width}) < 1) {
    throw InputError("a model needs at least one channel, class, row and column");
  }
  ModelOptions fitted = options;
  fit_to_data(fitted, shape);
  return model_entry(options.name).make(fitted, shape);
}

}  // namespace ferry
