#include <ferry/experiment/registered.h>

#include <ATen/ops/tensor.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <variant>

#include <ferry/base/hash.h>
#include <ferry/base/random.h>
#include <ferry/config/catalog.h>
#include <ferry/loader/tensor_batches.h>
#include <ferry/tensor/batch_tensors.h>
#include <ferry/tensor/state.h>

namespace ferry {
namespace {
using ImageRecipe = detail::Recipe<Source, SourceOptions>;
using TensorRecipe = detail::Recipe<TensorSource, SourceOptions>;

// Beyond it, a target is more likely a mistake than a class.
constexpr int64_t kMostUnnamedClasses = 1'000'000;

Catalog<detail::Recipe<Task, ModelShape>>& losses() {
  static Catalog<detail::Recipe<Task, ModelShape>> catalog("loss", "auto");
  return catalog;
}

Catalog<std::variant<ImageRecipe, TensorRecipe>>& datasets() {
  static Catalog<std::variant<ImageRecipe, TensorRecipe>> catalog("dataset", "auto");
  return catalog;
}

template <class Recipe>
auto make_dataset(const Registered& dataset, const SourceOptions& options) {
  const SeededGenerators seeded(at::kCPU, options.seed);
  return std::get<Recipe>(datasets().at(dataset.name)).make(dataset.options, options);
}

struct HeldOut {
  std::vector<int64_t> train;
  std::vector<int64_t> val;
};

// Leaves at least one sample to train on.
HeldOut hold_out(int64_t samples, const SourceOptions& options) {
  std::vector<int64_t> order(samples);
  std::iota(order.begin(), order.end(), 0);
  KeyedRandom{options.seed}.shuffle(std::span(order));
  const int64_t share = std::llround(static_cast<double>(samples) * options.val_fraction);
  const auto border = order.begin() + std::min(std::max<int64_t>(share, 1), samples - 1);
  std::sort(order.begin(), border);
  std::sort(border, order.end());
  return {{border, order.end()}, {order.begin(), border}};
}

class Subset final : public Dataset {
 public:
  Subset(std::shared_ptr<const Dataset> whole, std::vector<int64_t> indices)
      : whole_(std::move(whole)), indices_(std::move(indices)) {}

  size_t size() const override { return indices_.size(); }
  int64_t label(size_t index) const override { return whole_->label(indices_.at(index)); }
  void read(size_t index, Record& record) const override {
    whole_->read(indices_.at(index), record);
  }
  std::string name(size_t index) const override { return whole_->name(indices_.at(index)); }

  bool has_masks() const override { return whole_->has_masks(); }
  void read_mask(size_t index, Record& record) const override {
    whole_->read_mask(indices_.at(index), record);
  }
  std::string mask_name(size_t index) const override {
    return whole_->mask_name(indices_.at(index));
  }

  std::string cache_key() const override {
    const std::string key = whole_->cache_key();
    const std::string_view chosen(reinterpret_cast<const char*>(indices_.data()),
                                  indices_.size() * sizeof(int64_t));
    return key.empty() ? key : c10::str(key, " (subset ", hash_bytes(chosen), ")");
  }
  uint64_t version(size_t index) const override { return whole_->version(indices_.at(index)); }

  void will_read(std::span<const uint32_t> order) const override {
    std::vector<uint32_t> in_whole;
    in_whole.reserve(order.size());
    for (const uint32_t index : order) in_whole.push_back(indices_.at(index));
    whole_->will_read(in_whole);
  }

 private:
  std::shared_ptr<const Dataset> whole_;
  std::vector<int64_t> indices_;
};

// A label out of range would end in an assertion on the GPU.
void settle_classes(const Registered& dataset, std::vector<std::string>& classes, int64_t lowest,
                    int64_t highest) {
  const int64_t limit = classes.empty() ? kMostUnnamedClasses : std::ssize(classes);
  if (lowest < 0 || highest >= limit) {
    throw InputError(
        c10::str("the dataset `", dataset.name, "` has the label ", lowest < 0 ? lowest : highest),
        c10::str("labels must go from 0 to ", limit - 1));
  }
  if (!classes.empty()) return;
  for (int64_t label = 0; label <= highest; ++label) classes.push_back(std::to_string(label));
}

void settle_classes(const Registered& dataset, TensorSource& source, ModelKind task) {
  int64_t lowest = 0;
  int64_t highest = 0;
  const int64_t dimensions = task == ModelKind::classification ? 1 : 3;
  for (const Batch* split : {&source.train, &source.val}) {
    if (!split->inputs.defined()) continue;
    const at::Tensor& targets = split->targets;
    if (!targets.defined() || targets.scalar_type() != at::kLong || targets.dim() != dimensions) {
      throw InputError(
          c10::str("the targets of the dataset `", dataset.name, "` are not int64 classes with ",
                   dimensions, " dimension", dimensions == 1 ? "" : "s"),
          "for other targets, set task=custom and register a loss");
    }
    // A negative pixel is ignored.
    if (dimensions == 1) lowest = std::min(lowest, targets.min().item<int64_t>());
    highest = std::max(highest, targets.max().item<int64_t>());
  }
  settle_classes(dataset, source.classes, lowest, highest);
}

Batch rows_of(const Batch& samples, const std::vector<int64_t>& indices) {
  if (indices.empty()) return {};
  return with_each_tensor(samples, [rows = at::tensor(indices)](const at::Tensor& all) {
    return all.index_select(0, rows.to(all.device()));
  });
}

}  // namespace

void detail::add_loss(const std::string& name, Recipe<Task, ModelShape> recipe) {
  losses().add(name, std::move(recipe));
}

void detail::add_dataset(const std::string& name, ImageRecipe recipe) {
  datasets().add(name, std::move(recipe));
}

void detail::add_dataset(const std::string& name, TensorRecipe recipe) {
  datasets().add(name, std::move(recipe));
}

void declare_registered_loss(Keys& keys, Registered& loss) {
  keys.choose("name", loss.name, losses().choices());
  if (loss.is_chosen()) losses().at(loss.name).declare_options(keys, loss.options);
}

void declare_registered_dataset(Keys& keys, Registered& dataset) {
  keys.choose("name", dataset.name, datasets().choices());
  if (!dataset.is_chosen()) return;
  std::visit([&](const auto& recipe) { recipe.declare_options(keys, dataset.options); },
             datasets().at(dataset.name));
}

bool is_known_name(const std::string& key, const std::string& name) {
  const std::vector<std::string> names = key == "loss.name"   ? losses().choices()
                                         : key == "data.name" ? datasets().choices()
                                                              : model_names();
  return std::ranges::count(names, name) > 0 || (key == "model.name" && name == "torchscript");
}

Task make_registered_loss(const Registered& loss, const ModelShape& shape) {
  Task task = losses().at(loss.name).make(loss.options, shape);
  if (!task.loss) throw Error("the Task of the loss `" + loss.name + "` has no `loss`");
  return task;
}

bool holds_tensors(const Registered& dataset) {
  return dataset.is_chosen() && std::holds_alternative<TensorRecipe>(datasets().at(dataset.name));
}

Source open_registered_images(const Registered& dataset, const SourceOptions& options) {
  Source source = make_dataset<ImageRecipe>(dataset, options);
  if (!source.train || source.train->size() == 0) {
    throw InputError("the dataset `" + dataset.name + "` has no training samples");
  }
  if (source.train->has_masks() != options.masks) {
    throw InputError(
        "the dataset `" + dataset.name + "` has " + (options.masks ? "no " : "") + "masks",
        options.masks ? "set task=classification" : "set task=segmentation");
  }
  if (!source.val && options.val_fraction > 0) {
    HeldOut split = hold_out(static_cast<int64_t>(source.train->size()), options);
    source.val = std::make_shared<Subset>(source.train, std::move(split.val));
    source.train = std::make_shared<Subset>(source.train, std::move(split.train));
  }
  if (source.val && source.val->size() == 0) source.val.reset();

  int64_t lowest = 0;
  int64_t highest = 0;
  for (const Dataset* split : {source.train.get(), source.val.get()}) {
    for (size_t index = 0; split != nullptr && index < split->size(); ++index) {
      const int64_t label = split->label(index);
      lowest = std::min(lowest, label);
      highest = std::max(highest, label);
      source.fingerprint = hash_bytes(split->name(index), source.fingerprint + label);
    }
  }
  if (!options.masks) settle_classes(dataset, source.classes, lowest, highest);
  if (source.root.empty()) source.root = options.root;
  if (source.stage.empty()) source.stage = "off";
  return source;
}

TensorSource open_registered_tensors(const Registered& dataset, const SourceOptions& options,
                                     ModelKind task) {
  TensorSource source = make_dataset<TensorRecipe>(dataset, options);
  try {
    const TensorBatches checked(source.train, {}, Split::validation, at::kCPU);
    if (source.val.inputs.defined()) {
      const TensorBatches checked_val(source.val, {}, Split::validation, at::kCPU);
    }
  } catch (const InputError& fault) {
    throw InputError("in the dataset `" + dataset.name + "`, " + fault.what(), fault.hint());
  }
  if (!source.val.inputs.defined() && options.val_fraction > 0) {
    const HeldOut split = hold_out(source.train.size(), options);
    source.val = rows_of(source.train, split.val);
    source.train = rows_of(source.train, split.train);
  }
  if (task != ModelKind::custom) settle_classes(dataset, source, task);
  return source;
}

}  // namespace ferry
