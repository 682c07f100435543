// What an experiment asks about a model before it makes one.
#pragma once

#include <optional>

#include <ferry/models/registry.h>

namespace ferry {

// Neither registered by the user nor scripted.
bool is_built_in(const ModelOptions& options);
bool is_scripted(const ModelOptions& options);

// Resolves each `auto`.
void fit_to_data(ModelOptions& options, const ModelShape& shape);

// How many the first convolution of a TorchScript file takes, if that is 1 or 3.
std::optional<int> scripted_channels(const std::string& file);

}  // namespace ferry
