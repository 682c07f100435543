#pragma once

#include <vector>

#include <ferry/tensor/batch.h>

namespace ferry {

// Pointers to every tensor of a Batch or a const Batch, defined or not, in a fixed order.
template <class MaybeConstBatch>
auto tensors_of(MaybeConstBatch& batch) {
  std::vector tensors{&batch.inputs, &batch.targets, &batch.mixed_targets, &batch.mixed_share};
  for (auto& tensor : batch.more_inputs) tensors.push_back(&tensor);
  for (auto& tensor : batch.more_targets) tensors.push_back(&tensor);
  return tensors;
}

// `batch` with `change` applied to each tensor that has a row for every sample.
template <class Change>
Batch with_each_tensor(Batch batch, const Change& change) {
  for (at::Tensor* tensor : tensors_of(batch)) {
    if (tensor->defined() && tensor->dim() > 0) *tensor = change(*tensor);
  }
  return batch;
}

}  // namespace ferry
