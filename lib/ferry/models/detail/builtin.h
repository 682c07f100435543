// What the files of the shipped models share.
#pragma once

#include <memory>

#include <ferry/models/entry.h>
#include <ferry/tensor/feature_map.h>

namespace ferry {

inline void make_contiguous(const NamedTensors& tensors) {
  for (const auto& [name, tensor] : tensors) {
    tensor.set_data(tensor.detach().clone(at::MemoryFormat::Contiguous));
  }
}

// Ferry's layers start channels-last, and a Model lays its inputs out as it finds the weights.
template <class Module>
Model with_layout(const ModelOptions& options, const std::shared_ptr<Module>& module) {
  if (!options.channels_last) make_contiguous(module->named_parameters().pairs());
  return module;
}

template <class Module>
Model make_from_shape(const ModelOptions& options, const ModelShape& shape) {
  return with_layout(options, std::make_shared<Module>(shape));
}

ModelEntry scripted_model();

}  // namespace ferry
