// Models by name.
#pragma once

#include <any>
#include <optional>
#include <string>
#include <vector>

#include <ferry/config/keys.h>
#include <ferry/config/recipe.h>
#include <ferry/tensor/model.h>

namespace ferry {

/// A ResNet's first layers. `standard` is torchvision's, which shrinks an image four times each
/// way. `small` is one 3 x 3 convolution that keeps its size, so the network costs 16 times more.
enum class Stem { automatic, standard, small };

/// The `model` section of a config.
struct ModelOptions {
  std::string name = "resnet18";
  Stem stem = Stem::automatic;
  /// For the name `torchscript`: a module that `torch.jit.script` saved. It is code, and is run.
  std::string file;
  /// For a registered model: its own options. Empty: their defaults.
  std::any options;
  /// If false, a built-in or scripted model keeps its tensors contiguous, which is faster for fp32
  /// on a GPU without tensor cores. It has no key: a run sets it from its GPU and precision.
  bool channels_last = true;
  /// Stochastic depth: the chance that training skips the deepest block. Unset: the model's usual.
  std::optional<double> drop_path;
  /// Keeps only each block's input, and runs the block again for its gradients.
  bool checkpointing = false;
};

/// What the data asks of a model. For inputs that are no images, these are their dimensions after
/// the first, and 1 where there is none.
struct ModelShape {
  int channels = 3;
  int classes = 1000;
  int height = 224;
  int width = 224;
};

/// The shape of a model's outputs. A classifier returns N x classes scores, which also serve for
/// tags and numbers, and a segmenter N x classes x H x W.
/// A `custom` model returns whatever its registered loss takes.
enum class ModelKind { classification, segmentation, custom };

namespace detail {
void add_model(const std::string& name, ModelKind kind, Recipe<Model, ModelShape> recipe);
}

/// Makes `name` a value of `model.name`; one that is taken is an Error. `make` returns a module,
/// given a ModelShape. With `Options`, it is given those first, and `declare(Keys&, Options&)`
/// names their keys under `model.options`.
template <class Options = void, class Make>
void register_model(const std::string& name, ModelKind kind, Make make) {
  detail::add_model(name, kind, detail::recipe_of<Model, ModelShape, Options>(std::move(make)));
}

/// Returns the names of the built-in image models and the registered models, in alphabetical order.
std::vector<std::string> model_names();

/// Returns the kind of the model with that name.
ModelKind model_kind(const std::string& name);

/// Names the keys of the `model` section that fill `options`.
void declare(Keys& keys, ModelOptions& options);

/// On the CPU in fp32, initialised from libtorch's global generator.
Model make_model(const ModelOptions& options, const ModelShape& shape);

}  // namespace ferry
