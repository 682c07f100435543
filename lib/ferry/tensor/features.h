#pragma once

#include <ferry/tensor/model.h>

namespace ferry {

// A model's last layer, which must be a linear one with a bias.
struct LinearHead {
  // Throws an InputError for any other model.
  explicit LinearHead(const Model& model);

  // Returns what this layer is given for the batch, by making it the identity for a while.
  at::Tensor inputs_for(const Batch& batch, at::ScalarType dtype) const;

  Model model;
  at::Tensor weight;
  at::Tensor bias;
};

}  // namespace ferry
