#include <ferry/experiment/registered.h>

#include <ATen/ops/tensor.h>

#include <algorithm>
#include <variant>

#include <ferry/base/hash.h>
#include <ferry/data/dataset_view.h>
#include <ferry/data/folds.h>
#include <ferry/data/groups.h>
#include <ferry/loader/tensor_batches.h>
#include <ferry/models/entry.h>
#include <ferry/tasks/task_type.h>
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
auto make_dataset(const Choice& dataset, const SourceOptions& options) {
  const SeededGenerators seeded(at::kCPU, seed_of_split(options));
  return std::get<Recipe>(datasets().at(dataset.name)).make(dataset.options, options);
}

// Without folds or groups, the classes are not looked at, as in the first release.
HeldOut split_by_number(size_t samples, const std::function<int64_t(size_t)>& label_of,
                        const std::vector<std::string>& groups, SourceOptions options) {
  std::vector<uint32_t> strata(samples);
  if (options.target == TargetKind::label && (options.folds > 0 || !groups.empty())) {
    for (size_t at = 0; at < samples; ++at)
      strata[at] = std::clamp<int64_t>(label_of(at), 0, kMostUnnamedClasses);
  }
  options.val_every_class = false;
  return draw_split(ranked_at_random(strata, seed_of_split(options)), groups, options, 0);
}

std::shared_ptr<const Dataset> subset_of(const std::shared_ptr<const Dataset>& whole,
                                         std::vector<int64_t> indices) {
  std::string key = whole->cache_key();
  const std::string_view chosen(reinterpret_cast<const char*>(indices.data()),
                                indices.size() * sizeof(int64_t));
  if (!key.empty()) key = c10::str(key, " (subset ", hash_bytes(chosen), ")");
  return std::make_shared<Subset>(whole, std::move(indices), key);
}

// Its factory may have passed the options on to open_source, which then drew the split.
void split_images(const Choice& dataset, const SourceOptions& options, Source& source) {
  const std::shared_ptr<const Dataset> whole = source.train;
  const std::vector<std::string> groups = groups_of(*whole);
  if (groups.empty() && !GroupRule(options.group).is_none()) {
    throw InputError("data.group is set, and the dataset `" + dataset.name + "` has no groups",
                     "override Dataset::group_name, which needs no key");
  }
  if (source.val && options.folds > 0 && whole_of(whole) == whole) {
    throw InputError(
        "data.folds is set, and the dataset `" + dataset.name + "` has its own validation split",
        "leave its `val` empty when SourceOptions::folds is above 0");
  }
  if (source.val) return require_separate_groups(*whole, *source.val);
  if (options.val_fraction == 0 && options.folds == 0) return;
  HeldOut split =
      split_by_number(whole->size(), [&](size_t at) { return whole->label(at); }, groups, options);
  source.val = subset_of(whole, std::move(split.val));
  source.train = subset_of(whole, std::move(split.train));
}

// A label out of range would end in an assertion on the GPU.
void name_classes(const Choice& dataset, std::vector<std::string>& classes, int64_t lowest,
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

void name_vector_targets(const Choice& dataset, std::vector<std::string>& names, int64_t size) {
  if (names.empty() && size > 0) name_classes(dataset, names, 0, size - 1);
  if (size > 0 && size == std::ssize(names)) return;
  throw InputError(c10::str("the samples of the dataset `", dataset.name, "` have ", size,
                            " tags or numbers, and it names ", names.size()),
                   "give every sample as many, and at least one; images do so with `target_size`");
}

void check_vector_targets(const Choice& dataset, TensorSource& source) {
  for (Batch* split : {&source.train, &source.val}) {
    if (!split->inputs.defined()) continue;
    at::Tensor& targets = split->targets;
    if (targets.defined()) targets = targets.to(at::kFloat).reshape({split->size(), -1});
    name_vector_targets(dataset, source.classes, targets.defined() ? targets.size(1) : 0);
  }
}

void check_class_targets(const Choice& dataset, TensorSource& source, int64_t dimensions) {
  int64_t lowest = 0;
  int64_t highest = 0;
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
  name_classes(dataset, source.classes, lowest, highest);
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

bool declare_loss_choice(Keys& keys, Choice& loss, const std::vector<std::string>& built_in) {
  std::vector<std::string> names = losses().choices();
  names.insert(names.end(), built_in.begin(), built_in.end());
  keys.about("The loss. auto is the task's own.").choose("name", loss.name, names);
  if (std::ranges::count(losses().names(), loss.name) == 0) return false;
  losses().at(loss.name).declare_options(keys, loss.options);
  return true;
}

void declare_registered_dataset(Keys& keys, Choice& dataset) {
  keys.about("A dataset that your program has registered. auto reads data.root.")
      .choose("name", dataset.name, datasets().choices());
  if (!dataset.is_chosen()) return;
  std::visit([&](const auto& recipe) { recipe.declare_options(keys, dataset.options); },
             datasets().at(dataset.name));
}

bool is_known_name(const std::string& key, const std::string& name) {
  std::vector<std::string> names = key == "task"        ? task_types().names()
                                   : key == "loss.name" ? losses().choices()
                                   : key == "data.name" ? datasets().choices()
                                                        : all_model_names();
  for (const std::string& task : task_types().names()) {
    const std::vector<std::string>& own = task_types().at(task)->traits.loss_names;
    if (key == "loss.name") names.insert(names.end(), own.begin(), own.end());
  }
  return std::ranges::count(names, name) > 0 ||
         (key == "model.name" && (name == "torchscript" || name == kExportedModel));
}

Task make_registered_loss(const Choice& loss, const ModelShape& shape) {
  Task task = losses().at(loss.name).make(loss.options, shape);
  if (!task.loss) throw Error("the Task of the loss `" + loss.name + "` has no `loss`");
  return task;
}

bool holds_tensors(const Choice& dataset) {
  return dataset.is_chosen() && std::holds_alternative<TensorRecipe>(datasets().at(dataset.name));
}

Source open_registered_images(const Choice& dataset, const SourceOptions& options) {
  Source source = make_dataset<ImageRecipe>(dataset, options);
  if (!source.train || source.train->size() == 0) {
    throw InputError("the dataset `" + dataset.name + "` has no training samples");
  }
  if (source.train->has_masks() != options.masks) {
    throw InputError(
        "the dataset `" + dataset.name + "` has " + (options.masks ? "no " : "") + "masks",
        options.masks ? "set task=classification" : "set task=segmentation");
  }
  split_images(dataset, options, source);
  if (source.val && source.val->size() == 0) source.val.reset();

  int64_t lowest = 0;
  int64_t highest = 0;
  for (const Dataset* split : {source.train.get(), source.val.get()}) {
    std::vector<float> values(split != nullptr ? split->target_size() : 0);
    if (split != nullptr && detail::is_vector(options.target)) {
      name_vector_targets(dataset, source.classes, std::ssize(values));
    } else if (!values.empty()) {
      throw InputError("the dataset `" + dataset.name + "` has tags or numbers",
                       "set task=multilabel or task=regression");
    }
    for (size_t index = 0; split != nullptr && index < split->size(); ++index) {
      const int64_t label = split->label(index);
      lowest = std::min(lowest, label);
      highest = std::max(highest, label);
      source.fingerprint = hash_bytes(split->name(index), source.fingerprint + label);
      if (values.empty()) continue;
      split->read_target(index, values);
      source.fingerprint =
          hash_bytes({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)},
                     source.fingerprint);
    }
  }
  if (options.target == TargetKind::label) name_classes(dataset, source.classes, lowest, highest);
  if (source.root.empty()) source.root = options.root;
  if (source.stage.empty()) source.stage = "off";
  return source;
}

TensorSource open_registered_tensors(const Choice& dataset, const SourceOptions& options,
                                     bool checks_targets) {
  TensorSource source = make_dataset<TensorRecipe>(dataset, options);
  try {
    const TensorBatches checked(source.train, {}, Split::validation, at::kCPU);
    if (source.val.inputs.defined()) {
      const TensorBatches checked_val(source.val, {}, Split::validation, at::kCPU);
    }
  } catch (const InputError& fault) {
    throw InputError("in the dataset `" + dataset.name + "`, " + fault.what(), fault.hint());
  }
  if (!GroupRule(options.group).is_none()) {
    throw InputError("data.group is set, and the dataset `" + dataset.name + "` holds tensors",
                     "give it a validation split of whole groups");
  }
  if (options.folds > 0 || (!source.val.inputs.defined() && options.val_fraction > 0)) {
    const at::Tensor& targets = source.train.targets;
    const bool has_labels = targets.defined() && targets.dim() == 1 && !targets.is_floating_point();
    const at::Tensor labels =
        has_labels ? targets.to(at::kCPU, at::kLong).contiguous() : at::Tensor();
    const auto label_of = [&](size_t at) {
      return has_labels ? labels.const_data_ptr<int64_t>()[at] : 0;
    };
    const HeldOut split = split_by_number(source.train.size(), label_of, {}, options);
    source.val = rows_of(source.train, split.val);
    source.train = rows_of(source.train, split.train);
  }
  if (checks_targets && detail::is_vector(options.target)) {
    check_vector_targets(dataset, source);
  } else if (checks_targets) {
    check_class_targets(dataset, source, options.masks ? 3 : 1);
  }
  return source;
}

}  // namespace ferry
