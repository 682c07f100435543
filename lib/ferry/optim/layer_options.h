// The optimizer's options that name layers.
#pragma once

#include <string>

#include <ferry/run/options.h>
#include <ferry/tensor/model.h>

namespace ferry {

// Throws an InputError if they name a layer that holds none of the parameters.
void check_layer_names(const OptimizerOptions& options, const NamedTensors& parameters);

// Returns what `lr_factors` multiplies that parameter's learning rate by.
double lr_factor_of(const OptimizerOptions& options, const std::string& parameter);

}  // namespace ferry
