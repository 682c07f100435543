#pragma once

#include <string>

#include <ferry/experiment/settings.h>

namespace ferry {

// Returns the name of the layer that gives the scores.
std::string head_of(const Model& model);

// Returns the run's optimizer options, with the factor of every parameter's rate worked out, and
// with the model's embeddings spared weight decay. A layer that the model lacks is an InputError.
OptimizerOptions optimizer_for(const Model& model, const Settings& settings);

}  // namespace ferry
