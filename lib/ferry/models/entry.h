// What Ferry knows of a model before it makes one, be it built in, registered, exported or
// scripted.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <ferry/models/registry.h>

namespace ferry {

// The value of `model.name` that leaves the choice to `model.weights`.
constexpr const char* kModelOfWeights = "auto";

constexpr const char* kExportedModel = "exported";

// What a model from a file says of its inputs. Zero and empty mean that it does not say.
struct FixedInput {
  int channels = 0;
  int height = 0;
  int width = 0;
  std::vector<double> mean;
  std::vector<double> std;
};

struct ModelEntry {
  // Unset: it may serve any task.
  std::optional<ModelKind> kind;
  // Its options hold no `auto`.
  std::function<Model(const ModelOptions&, const ModelShape&)> make;
  bool has_small_stem = false;
  // Otherwise it is the user's code, which a CUDA graph captures only if they ask.
  bool is_built_in = true;
  // Whether it is the user's, but only a list of operators, which can be captured and exported.
  bool is_graph = false;
  // Whether it is loaded from `model.file`.
  bool has_file = false;
  // Names the keys under `model.options`.
  std::function<void(Keys&, std::any&)> declare_options;
  std::function<FixedInput(const ModelOptions&)> input;
  // What tells its weights from those of any other model: the first dimension of some tensors,
  // which is 0 for one that it must lack.
  std::map<std::string, int64_t> signature;
  // A regular expression for the start of the names in one block of the backbone.
  std::string blocks;
  // Parameters that get no weight decay.
  std::vector<std::string> embeddings;
  // The usual value of `model.drop_path`, if the model has stochastic depth.
  std::optional<double> drop_path;
  bool has_checkpointing = false;
  // Whether a sample's outputs in training are the same whatever else is in its batch.
  bool has_independent_samples = false;
  // Whether it came after the first release. A program may have registered a model of the same
  // name, which then takes its place.
  bool is_recent = false;
  // The mean and the deviation that its weights usually expect, where those are not ImageNet's.
  std::optional<double> usual_normalization;
  // Whether it takes TextInputs. Its options then hold the BertConfig of its weights.
  bool reads_text = false;
};

using ModelTable = std::map<std::string, ModelEntry>;

// An unknown name is an InputError.
const ModelEntry& model_entry(const std::string& name);

// Returns what `model_names` does, and the text models too.
std::vector<std::string> all_model_names();

// Returns whether the name is kModelOfWeights, and no registered model's.
bool follows_weights(const std::string& name);

// Resolves each `auto`.
void fit_to_data(ModelOptions& options, const ModelShape& shape);

}  // namespace ferry
