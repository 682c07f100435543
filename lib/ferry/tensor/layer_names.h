#pragma once

#include <string>
#include <vector>

#include <ferry/tensor/model.h>

namespace ferry {

// Whether `name` is one of `layers`, or lies inside one: "fc.bias" is under "fc", not under "f".
bool is_under_any(const std::string& name, const std::vector<std::string>& layers);

// Returns the name of the weight that gives the scores, which is the last with several dimensions.
// It is empty if there is none.
std::string head_weight_of(const NamedTensors& parameters);

// Throws an InputError about the option `key` unless some tensor lies under `layer`.
void check_layer_name(const std::string& key, const std::string& layer,
                      const NamedTensors& tensors);

}  // namespace ferry
