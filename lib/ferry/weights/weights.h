// Weights to start from.
#pragma once

#include <string>

#include <ferry/formats/safetensors.h>
#include <ferry/loader/host/options.h>
#include <ferry/models/registry.h>
#include <ferry/text/text_model.h>
#include <ferry/weights/card.h>

namespace ferry {

struct Weights {
  /// As it should be written to find them from any folder.
  std::string source;
  RawTensors tensors;
  /// Whether they lie in the folder of one of Ferry's runs.
  bool from_run = false;
  /// The classes that their last layer scores, if those are known.
  std::vector<std::string> classes;
  /// It is empty unless they were opened for a model that follows it.
  ModelCard card;
  /// It is null unless they were opened for a model that reads text.
  std::shared_ptr<const TextModel> text_model;
};

/// From a safetensors file, a file that `torch.save` wrote, a folder with a model.safetensors, or
/// a Hugging Face id such as timm/resnet18.a1_in1k, which is downloaded once.
/// `model` names the model that they are for, if that is known. The models of the first release
/// follow the card only when `auto` chooses them, so that older configs keep their results.
Weights open_weights(const std::string& source, const std::string& model = "");

/// Settles what the weights decide and is still automatic: channels, normalisation and stem.
/// Call it before either `fit_to_data`.
void fit_to_weights(const Weights& weights, LoaderOptions& loader, ModelOptions& model);

/// Copies them into the model, and adapts its first layer to its channels. Its last layer takes
/// only the rows of the classes that it shares with them; where `classes` or theirs are unknown,
/// it takes all rows if their numbers agree. A segmenter's decoder keeps its own weights where
/// they are a classifier's. Anything else that does not fit is an InputError, and leaves the model
/// as it was. Position embeddings are resampled for inputs of `size`, or else for square ones.
void load_weights(const Model& model, const Weights& weights,
                  const std::vector<std::string>& classes = {}, std::optional<Size> size = {});

}  // namespace ferry
