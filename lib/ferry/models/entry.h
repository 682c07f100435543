// What Ferry knows of a model before it makes one, be it built in, registered or scripted.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include <ferry/models/registry.h>

namespace ferry {

struct ModelEntry {
  // Unset: it may serve any task.
  std::optional<ModelKind> kind;
  // Its options hold no `auto`.
  std::function<Model(const ModelOptions&, const ModelShape&)> make;
  bool has_small_stem = false;
  // Otherwise it is the user's code, which a CUDA graph captures only if they ask.
  bool is_built_in = true;
  // Whether it is loaded from `model.file`.
  bool has_file = false;
  // Names the keys under `model.options`.
  std::function<void(Keys&, std::any&)> declare_options;
  // Returns the number of input channels, if the model fixes it.
  std::function<std::optional<int>(const ModelOptions&)> channels;
  // What tells its weights from those of any other model: the first dimension of some tensors,
  // which is 0 for one that it must lack.
  std::map<std::string, int64_t> signature;
};

using ModelTable = std::map<std::string, ModelEntry>;

// An unknown name is an InputError.
const ModelEntry& model_entry(const std::string& name);

// Resolves each `auto`.
void fit_to_data(ModelOptions& options, const ModelShape& shape);

}  // namespace ferry
