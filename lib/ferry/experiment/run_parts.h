#pragma once

#include <optional>

#include <ferry/experiment/linear_probe.h>
#include <ferry/experiment/run_data.h>
#include <ferry/tensor/state.h>
#include <ferry/weights/weights.h>

namespace ferry {

// What each rank of a run makes on its own. CUDA starts, the data is staged and the first batches
// are decoded, all at once.
struct RunParts {
  // `shared` may be null.
  RunParts(const Settings& asked, const Group& group, bool has_checkpoint, SharedParts* shared);

  // These three are what the trainer is given.
  const Model& learner() const { return probe ? probe->model : model; }
  BatchSource& train() const { return probe ? *probe->train : *data.train; }
  BatchSource* val() const { return probe ? probe->val.get() : data.val; }

  Hardware hardware;
  // It is null once the model has them.
  std::shared_ptr<const Weights> weights;
  const RunData data;
  const SeededGenerators seeded;
  Model model;
  OptimizerOptions optimizer;
  std::optional<LinearProbe> probe;
};

}  // namespace ferry
