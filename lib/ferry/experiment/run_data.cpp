#include <ferry/experiment/run_data.h>

#include <ferry/base/hash.h>
#include <ferry/base/log.h>
#include <ferry/base/text.h>
#include <ferry/experiment/registered.h>
#include <ferry/experiment/shared_parts.h>
#include <ferry/models/entry.h>
#include <ferry/platform/overlap.h>
#include <ferry/platform/windows_path.h>
#include <ferry/tensor/batch_tensors.h>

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
  const std::string reason = settings.source.text
                                 ? "this model reads text"
                                 : "the dataset `" + settings.dataset.name + "` holds tensors";
  if (settings.linear_probe || follows_weights(settings.model.name)) {
    throw InputError("model.name=auto and `model.linear_probe` are for images, and " + reason,
                     "name the model, and list the layers that should not learn in model.freeze");
  }
  const auto defaults = flat({.batch_size = settings.loader.batch_size});
  for (const auto& [key, value] : flat(settings.loader)) {
    // `ferry eval` turns the cache off, which leaves nothing undone.
    if (value == defaults.at(key) || key == "data.cache") continue;
    throw InputError(c10::str("`", key, "` is for images, and ", reason),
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
  if (settings.source.text)
    throw InputError("this command is for images, and the config's model reads text",
                     "`train` checks a table as it reads it");
  return open_samples(settings);
}

Source open_samples(const Settings& settings) {
  const std::string& root = settings.source.root;
  if (!root.empty()) keep_cache_outside("the dataset", user_path(root));
  if (!settings.dataset.is_chosen()) return open_source(settings.source);
  if (holds_tensors(settings.dataset)) {
    throw InputError("this needs images, and the dataset `" + settings.dataset.name +
                     "` holds tensors");
  }
  return open_registered_images(settings.dataset, settings.source);
}

RunData::RunData(const Settings& asked, const Hardware& hardware, const Weights* weights,
                 SharedParts* shared) {
  if (asked.source.text && asked.dataset.is_chosen()) {
    throw InputError("model.name=bert reads a table, and not a registered dataset",
                     "set data.name=auto and data.root");
  }
  if (asked.source.text || holds_tensors(asked.dataset)) refuse_image_options(asked);
  if (holds_tensors(asked.dataset)) {
    const TensorSource tensors = open_registered_tensors(asked.dataset, asked.source,
                                                         asked.task_type().traits.knows_outputs);
    settings = on_hardware(resolve(asked, tensors, weights), hardware);
    load_tensors(tensors, hardware.device());
  } else {
    source = shared != nullptr ? shared->open(asked) : open_samples(asked);
    settings = on_hardware(resolve(asked, source, weights), hardware);
    if (shared != nullptr) settings.loader.shared_cache = shared->cache;
    load_samples(hardware);
  }
}

void RunData::load_samples(const Hardware& hardware) {
  train_samples = static_cast<int64_t>(source.train->size());
  train_batches_.emplace(source.train, settings,
                         settings.linear_probe ? Split::validation : Split::training, hardware);
  train = &train_batches_->source();
  train_loader = train_batches_->samples().images;
  if (!source.val) return;
  val_samples = static_cast<int64_t>(source.val->size());
  val = &val_batches.emplace(source.val, settings, Split::validation, hardware).source();
  val_loader = val_batches->samples().images;
}

void RunData::load_tensors(const TensorSource& tensors, at::Device device) {
  source = {.stage = "off", .fingerprint = fingerprint_of(tensors)};
  const TensorBatchOptions options{.batch_size = settings.loader.batch_size,
                                   .seed = settings.loader.seed};
  train_samples = tensors.train.size();
  train = &train_tensors_.emplace(tensors.train, options, Split::training, device);
  if (tensors.val.inputs.defined()) {
    val_samples = tensors.val.size();
    val = &val_tensors_.emplace(tensors.val, options, Split::validation, device);
  }
  log::info(c10::str("data       ", settings.dataset.name, ": ", human_count(train_samples),
                     " training and ", human_count(val_samples), " validation samples of ",
                     tensors.train.inputs.sizes().slice(1)));
}

}  // namespace ferry
