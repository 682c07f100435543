// Finds a model's weights among whatever else was saved with them.
#pragma once

#include <map>
#include <string>

#include <ferry/formats/detail/pickle.h>

namespace ferry::formats {

struct StateDict {
  // The keys that lead to it, joined by dots; empty when it is the whole file.
  std::string entry;
  // Each is a call of one of PyTorch's `_rebuild_` functions.
  std::map<std::string, const PickleValue*> tensors;
};

// One for each model in the file, or only the one under a customary key such as `state_dict`.
// Throws Unsound.
std::vector<StateDict> find_state_dicts(const PickleValue& root);

}  // namespace ferry::formats
