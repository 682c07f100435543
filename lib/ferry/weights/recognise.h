// Tells which built-in model some weights were saved from.
#pragma once

#include <string>

#include <ferry/weights/weights.h>

namespace ferry {

// Returns the classifier whose signature the tensors have, or nothing.
std::string recognise_model(const RawTensors& tensors);

// Returns the model for `model.name=auto`: the weights' own or, for masks, a U-Net on it. If Ferry
// has none, that is an InputError.
std::string model_for(const Weights& weights, bool for_masks);

}  // namespace ferry
