// The losses and datasets that the program has registered.
#pragma once

#include <any>
#include <string>

#include <ferry/experiment/registry.h>

namespace ferry {

// What a `name` and an `options` section hold.
struct Registered {
  std::string name = "auto";
  std::any options;

  bool is_chosen() const { return name != "auto"; }
};

void declare_registered_loss(Keys& keys, Registered& loss);
void declare_registered_dataset(Keys& keys, Registered& dataset);

// Whether `key`, which is model.name, loss.name or data.name, can be `name` in this program.
bool is_known_name(const std::string& key, const std::string& name);

Task make_registered_loss(const Registered& loss, const ModelShape& shape);

bool holds_tensors(const Registered& dataset);

// Both check what the user's code returns, hold out a validation split, and fill in the rest.
Source open_registered_images(const Registered& dataset, const SourceOptions& options);
TensorSource open_registered_tensors(const Registered& dataset, const SourceOptions& options,
                                     ModelKind task);

}  // namespace ferry
