#include <ferry/experiment/run_data.h>

#include <ferry/base/hash.h>
#include <ferry/base/log.h>
#include <ferry/base/text.h>
#include <ferry/experiment/registered.h>
#include <ferry/loader/tensor_batches.h>
#include <ferry/models/entry.h>
#include <ferry/platform/overlap.h>
#include <ferry/platform/windows_path.h>
#include <ferry/tensor/batch_tensors.h>
#include <ferry/train/precision.h>

namespace ferry {
namespace {

// They would be ignored without a word.
void refuse_image_options(const Settings& settings) {
  const auto flat = [](LoaderOptions options) {
    return write_flat([&](Keys& keys) {
      keys.section("data", [&](Keys& data) { declare(data, options); });
      keys.section("augment", [&](Keys& augment) { declare(augment, options.augment); });
    });
  };
  if (settings.linear_probe || follows_weights(settings.model.name)) {
    throw InputError("model.name=auto and `model.linear_probe` are for images, and the dataset `" +
                         settings.dataset.name + "` holds tensors",
                     "name the model, and list the layers that should not learn in model.freeze");
  }
  const auto defaults = flat({.batch_size = settings.loader.batch_size});
  for (const auto& [key, value] : flat(settings.loader)) {
    // `ferry eval` turns the cache off, which leaves nothing undone.
    if (value == defaults.at(key) || key == "data.cache") continue;
    throw InputError(c10::str("`", key, "` is for images, and the dataset `", settings.dataset.name,
                              "` holds tensors"),
                     c10::str("remove it, or set it to ", defaults.at(key)));
  }
}

uint64_t fingerprint_of(const TensorSource& source) {
  uint64_t hash = 0;
  for (const Batch* split : {&source.train, &source.val}) {
    for (const at::Tensor* tensor : tensors_of(*split)) {
      if (!tensor->defined()) continue;
      hash = hash_bytes(c10::str(tensor->sizes()), hash);
      // Computed floats may differ in their last bit on the machine that resumes.
      if (tensor->is_floating_point()) continue;
      const at::Tensor host = tensor->cpu().contiguous();
      hash = hash_bytes({static_cast<const char*>(host.const_data_ptr()), host.nbytes()}, hash);
    }
  }
  return hash;
}

}  // namespace

Source open_images(const Settings& settings) {
  const std::string& root = settings.source.root;
  if (!root.empty()) keep_cache_outside("the dataset", user_path(root));
  if (!settings.dataset.is_chosen()) return open_source(settings.source);
  if (holds_tensors(settings.dataset)) {
    throw InputError("this needs images, and the dataset `" + settings.dataset.name +
                     "` holds tensors");
  }
  return open_registered_images(settings.dataset, settings.source);
}

RunData::RunData(const Settings& asked, const Hardware& hardware, const Weights* weights) {
  if (holds_tensors(asked.dataset)) {
    refuse_image_options(asked);
    const TensorSource tensors = open_registered_tensors(asked.dataset, asked.source,
                                                         asked.task_type().traits.knows_outputs);
    settings = on_hardware(resolve(asked, tensors, weights), hardware);
    load_tensors(tensors, hardware.device());
  } else {
    source = open_images(asked);
    settings = on_hardware(resolve(asked, source, weights), hardware);
    load_images(hardware);
  }
}

void RunData::load_images(const Hardware& hardware) {
  const auto load = [&](const std::shared_ptr<const Dataset>& dataset, Split split) {
    return std::make_unique<Loader>(dataset, hardware.share_of_host(settings.loader), split,
                                    hardware.device(), dtype_of(settings.train.precision));
  };
  train_samples = static_cast<int64_t>(source.train->size());
  train = load(source.train, settings.linear_probe ? Split::validation : Split::training);
  train_loader = static_cast<Loader*>(train.get());
  if (!source.val) return;
  val_samples = static_cast<int64_t>(source.val->size());
  val = load(source.val, Split::validation);
  val_loader = static_cast<Loader*>(val.get());
}

void RunData::load_tensors(const TensorSource& tensors, at::Device device) {
  source = {.stage = "off", .fingerprint = fingerprint_of(tensors)};
  const TensorBatchOptions options{.batch_size = settings.loader.batch_size,
                                   .seed = settings.loader.seed};
  train_samples = tensors.train.size();
  train = std::make_unique<TensorBatches>(tensors.train, options, Split::training, device);
  if (tensors.val.inputs.defined()) {
    val_samples = tensors.val.size();
    val = std::make_unique<TensorBatches>(tensors.val, options, Split::validation, device);
  }
  log::info(c10::str("data       ", settings.dataset.name, ": ", human_count(train_samples),
                     " training and ", human_count(val_samples), " validation samples of ",
                     tensors.train.inputs.sizes().slice(1)));
}

}  // namespace ferry
