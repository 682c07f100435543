// Models by name.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include <ferry/config/keys.h>
#include <ferry/tensor/model.h>

namespace ferry {

/// A ResNet's first layers. `standard` is torchvision's, which shrinks an image four times each
/// way. `small` is one 3 x 3 convolution that keeps its size, so the network costs 16 times more.
enum class Stem { automatic, standard, small };

/// The `model` section of a config.
struct ModelOptions {
  std::string name = "resnet18";
  Stem stem = Stem::automatic;
};

/// What the data asks of a model.
struct ModelShape {
  int channels = 3;
  int classes = 1000;
  int height = 224;
  int width = 224;
};

/// A classifier returns N x classes scores, a segmenter N x classes x H x W.
enum class ModelKind { classification, segmentation };

using ModelFactory = std::function<Model(const ModelOptions&, const ModelShape&)>;

/// Makes `name` a value of `model.name`. A name that is taken is an error.
void register_model(const std::string& name, ModelKind kind, ModelFactory factory);

/// In alphabetical order.
std::vector<std::string> model_names();

ModelKind model_kind(const std::string& name);

void declare(Keys& keys, ModelOptions& options);

/// Resolves each `auto`.
void fit_to_data(ModelOptions& options, const ModelShape& shape);

/// On the CPU in fp32, initialised from libtorch's global generator.
Model make_model(const ModelOptions& options, const ModelShape& shape);

}  // namespace ferry
