// Trains a classifier's last layer alone, on features that the rest of it computes once.
#pragma once

#include <memory>

#include <ferry/experiment/run_data.h>

namespace ferry {

struct LinearProbe {
  // It has the classifier's tensors, and its `forward` takes features.
  Model model;
  // These compute their features when they are first started, so that a checkpoint is loaded by
  // then. `val` is null where the run has no validation.
  std::unique_ptr<BatchSource> train;
  std::unique_ptr<BatchSource> val;
};

// Freezes all of the classifier but its last layer. Both of the data's loaders must give their
// samples as validation does, and outlive the result.
LinearProbe make_linear_probe(const Model& classifier, const RunData& data);

}  // namespace ferry
