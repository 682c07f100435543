#include <ferry/experiment/resolve.h>

#include <ATen/ops/empty.h>

#include <algorithm>

#include <ferry/data/dataset_view.h>
#include <ferry/experiment/hardware.h>
#include <ferry/loader/host/decoding.h>
#include <ferry/loader/host/output_size.h>
#include <ferry/models/entry.h>
#include <ferry/weights/recognise.h>
#include <ferry/weights/weights.h>

namespace ferry {
namespace {

struct SampleFacts {
  int64_t train = 0;
  bool has_val = false;
  // Digits are, and photographs from scratch are not.
  bool learnt_quickly = false;
  TrainingTargets targets;
};

std::vector<double> label_shares(const Dataset& train, size_t classes) {
  std::vector<double> shares(classes);
  for (size_t at = 0; at < train.size(); ++at) shares.at(train.label(at)) += 1;
  for (double& share : shares) share /= static_cast<double>(train.size());
  return shares;
}

std::vector<double> label_shares(const at::Tensor& targets, int64_t classes) {
  const at::Tensor counts = targets.masked_select(targets.ge(0)).bincount({}, classes);
  const at::Tensor shares = counts.to(at::kDouble).div(counts.sum()).cpu();
  return {shares.const_data_ptr<double>(), shares.const_data_ptr<double>() + shares.numel()};
}

at::Tensor all_targets(const Dataset& train) {
  const size_t each = train.target_size();
  at::Tensor rows =
      at::empty({static_cast<int64_t>(train.size()), static_cast<int64_t>(each)}, at::kFloat);
  for (size_t at = 0; at < train.size(); ++at) {
    train.read_target(at, {rows.data_ptr<float>() + at * each, each});
  }
  return rows;
}

// A small dataset needs more epochs to make up enough steps.
int64_t fitted_epochs(const Settings& settings, const SampleFacts& samples) {
  const bool fine_tunes = !settings.weights.empty() && !settings.source.masks;
  const int64_t usual_epochs = settings.source.text     ? 3
                               : samples.learnt_quickly ? 4
                               : fine_tunes             ? 10
                                                        : 60;
  const int64_t least_steps = fine_tunes ? 300 : samples.learnt_quickly ? 600 : 1000;
  constexpr int64_t kMostEpochs = 300;
  const int64_t step_size =
      int64_t{settings.loader.batch_size} * settings.train.accumulate * settings.processes;
  const int64_t steps = std::max<int64_t>(samples.train / step_size, 1);
  return std::max(std::clamp((least_steps + steps - 1) / steps, usual_epochs, kMostEpochs),
                  static_cast<int64_t>(2 * settings.train.schedule.warmup_epochs));
}

void resolve_model(ResolvedSettings& settings, int channels, Size size) {
  const int outputs = std::max(settings.task_type().outputs(settings.task_setup()), 1);
  settings.shape = {channels, outputs, size.height, size.width};
  fit_to_data(settings.model, settings.shape);
  if (!settings.text_model) return;
  const BertConfig& config = settings.text_model->config;
  settings.model.options = config;
  if (settings.max_tokens <= config.positions) return;
  throw InputError(c10::str("data.max_tokens is ", settings.max_tokens,
                            ", and the model takes at most ", config.positions),
                   "lower it");
}

// Returns whether a batch's gradients are the mean of those of its parts.
bool splits_exactly(const Settings& settings, const TrainingTargets& targets) {
  const TaskOptions& options = settings.task_options;
  if (!model_entry(settings.model.name).has_independent_samples || !settings.has_built_in_loss()) {
    return false;
  }
  // A loss is divided by the number of known targets, or by the sum of the batch's class weights.
  return detail::is_vector(settings.source.target) ? !targets.values().isnan().any().item<bool>()
                                                   : options.loss.class_weights.empty();
}

void fit_to_input(const FixedInput& input, Settings& settings) {
  LoaderOptions& loader = settings.loader;
  if (!loader.channels && input.channels > 0) loader.channels = input.channels;
  if (!loader.mean && !input.mean.empty()) loader.mean = input.mean;
  if (!loader.std && !input.std.empty()) loader.std = input.std;
  if (input.height == 0) return;
  if (!loader.image_size) {
    loader.image_size = input.height;
    if (input.width != input.height) loader.image_width = input.width;
  }
  int& window = settings.task_options.window;
  if (settings.source.masks) window = std::clamp(std::max(input.height, input.width), 32, window);
}

// A segmenter's size and crop follow its data, whatever its encoder was trained on.
void fit_loader(Settings& settings, const Source& images, const ModelCard& card) {
  LoaderOptions& loader = settings.loader;
  const LoaderOptions asked = loader;
  const bool has_masks = images.train->has_masks();
  if (card.size && !has_masks && !loader.image_size) {
    loader.image_size = card.size->height;
    if (card.size->width != card.size->height) loader.image_width = card.size->width;
  }
  if (settings.source.folds > 0) {
    // All folds then prepare their images alike, and can share a cache and form an ensemble.
    fit_to_data(loader, *whole_of(images.train));
  } else {
    fit_to_data(loader, *images.train, images.val.get());
  }
  const bool crops_photos = !has_masks && loader.augment.crop == Crop::random_resized;
  if (card.center_crop && crops_photos && !asked.center_crop) loader.center_crop = card.center_crop;
  if (!settings.linear_probe) return;
  if (!asked.augment.flip) loader.augment.flip = 0;
  if (asked.augment.crop == Crop::automatic && loader.augment.crop != Crop::none) {
    loader.augment.crop = Crop::center;
  }
}

void resolve_training(ResolvedSettings& settings, const SampleFacts& samples) {
  if (settings.train.patience > 0 && !samples.has_val) {
    throw InputError("`train.patience` needs validation, and this run has none",
                     "set data.val_fraction=0.1, or train.patience=0");
  }
  if (settings.train.best_metric != "auto" && !samples.has_val) {
    throw InputError("`train.best_metric` needs validation, and this run has none",
                     "set data.val_fraction=0.1, or train.best_metric=auto");
  }
  TaskOptions& options = settings.task_options;
  settings.task_type().resolve(options, samples.targets);
  options.balance = false;
  if (const size_t weights = options.loss.class_weights.size();
      weights > 0 && weights != settings.classes.size()) {
    throw InputError(c10::str("`loss.class_weights` has ", weights, " values, and the data has ",
                              settings.classes.size(), " classes"),
                     "give one for each class, or set loss.balance=true instead");
  }
  settings.optimizer = with_defaults(settings.optimizer);
  if (!settings.train.split_batches)
    settings.train.split_batches = splits_exactly(settings, samples.targets);
  if (!settings.train.epochs) settings.train.epochs = fitted_epochs(settings, samples);
}

void resolve_texts(ResolvedSettings& settings, const Source& texts, const Weights* weights) {
  if (weights != nullptr) settings.text_model = weights->text_model;
  if (!settings.text_model) {
    throw InputError(
        "model.name=bert takes its vocabulary from `model.weights`, and there are none",
        "set model.weights=google-bert/bert-base-uncased");
  }
  settings.source.text_columns = texts.text_columns;
  resolve_model(settings, 1, {1, 1});
}

void resolve_images(ResolvedSettings& settings, const Settings& asked, const Source& images,
                    const Weights* weights) {
  LoaderOptions& loader = settings.loader;
  if (!loader.channels && !loader.bands.empty()) loader.channels = loader.bands.size();
  if (weights != nullptr) {
    if (follows_weights(asked.model.name))
      settings.model.name = model_for(*weights, asked.source.masks);
    // The first layer is adapted to multispectral images, unless the config has colour in mind.
    if (!loader.channels && !loader.mean && model_entry(asked.model.name).is_built_in) {
      loader.channels = count_bands(*images.train);
    }
    fit_to_weights(*weights, loader, settings.model);
  }
  if (const auto& input = model_entry(asked.model.name).input)
    fit_to_input(input(asked.model), settings);
  asked.task_type().suggest(loader.augment);
  const bool has_masks = images.train->has_masks();
  if (has_masks && loader.masks.names.empty()) loader.masks.names = images.classes;
  fit_loader(settings, images, weights != nullptr ? weights->card : ModelCard());
  if (has_masks) settings.classes = loader.masks.names;
  resolve_model(settings, *loader.channels, output_size(loader));
}

}  // namespace

ResolvedSettings resolve(const Settings& asked, const Source& images, const Weights* weights) {
  ResolvedSettings settings{asked, images.classes};
  settings.source.root = images.root;
  if (weights != nullptr) settings.weights = weights->source;
  asked.source.text ? resolve_texts(settings, images, weights)
                    : resolve_images(settings, asked, images, weights);

  const LoaderOptions& loader = settings.loader;
  const bool has_masks = images.train->has_masks();
  const bool is_bundled = images.root.empty() && !asked.dataset.is_chosen();
  const auto shares = [&] {
    return has_masks ? loader.masks.shares : label_shares(*images.train, settings.classes.size());
  };
  resolve_training(
      settings,
      {.train = static_cast<int64_t>(images.train->size()),
       .has_val = images.val != nullptr,
       .learnt_quickly =
           is_bundled || (loader.channels == 1 && output_size(loader).area() <= 32 * 32),
       .targets = {settings.classes, shares, [&] { return all_targets(*images.train); }}});
  return settings;
}

ResolvedSettings resolve(const Settings& asked, const TensorSource& tensors,
                         const Weights* weights) {
  ResolvedSettings settings{asked, tensors.classes};
  if (weights != nullptr) settings.weights = weights->source;
  const Batch& train = tensors.train;
  const auto side = [&](int dim) {
    return dim < train.inputs.dim() ? static_cast<int>(train.inputs.size(dim)) : 1;
  };
  resolve_model(settings, side(1), {.width = side(3), .height = side(2)});
  const auto shares = [&] { return label_shares(train.targets, std::ssize(tensors.classes)); };
  resolve_training(settings,
                   {.train = train.size(),
                    .has_val = tensors.val.inputs.defined(),
                    .learnt_quickly = true,
                    .targets = {settings.classes, shares, [&] { return train.targets.cpu(); }}});
  return settings;
}

ResolvedSettings resolve_without_data(const Settings& stated, std::vector<std::string> classes) {
  ResolvedSettings settings{stated, std::move(classes)};
  resolve_model(settings, stated.loader.channels.value_or(1),
                stated.source.text ? Size{1, 1} : output_size(stated.loader));
  return settings;
}

ResolvedSettings on_hardware(ResolvedSettings settings, const Hardware& hardware) {
  settings.device = hardware.device_key();
  settings.train.precision = hardware.precision();
  settings.train.cuda_graph = hardware.uses_graph();
  settings.model.channels_last = hardware.prefers_channels_last();
  return settings;
}

}  // namespace ferry
