// What is to be learnt: a loss, and how to judge the result.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <ferry/run/options.h>
#include <ferry/run/progress.h>
#include <ferry/tensor/batch.h>
#include <ferry/tensor/model.h>

namespace ferry {

/// The mean over the batch, as a scalar. It runs under autocast.
using Loss = std::function<at::Tensor(const at::Tensor& outputs, const Batch& batch)>;

/// Figures over a whole validation split.
class Metric {
 public:
  virtual ~Metric() = default;

  /// Clears the sums. Under a CUDA graph that must happen in place.
  virtual void reset() = 0;
  /// Should add to sums on the device, and read nothing back.
  virtual void update(const at::Tensor& outputs, const Batch& batch) = 0;
  /// Reports put `val_` before each name.
  virtual Metrics compute() const = 0;
  /// The figure whose highest value marks the best epoch.
  virtual std::string score_name() const = 0;
};

struct Task {
  Loss loss;
  /// Without one, the lowest validation loss marks the best epoch.
  std::shared_ptr<Metric> metric;
  /// How validation gets outputs from the model.
  std::function<at::Tensor(const Model&, const at::Tensor& inputs)> infer = &Model::forward;
};

/// Cross entropy, with MixUp's and CutMix's second targets, judged by accuracy.
Task classification(const LossOptions& loss = {});

/// For outputs of N x classes x H x W and targets of N x H x W, where a negative target is ignored.
/// Judged by mean IoU over the whole split, or with two classes by the second one's Dice.
/// Validation takes an image larger than `window` pixels in overlapping squares of that size.
Task segmentation(const std::vector<std::string>& classes, const LossOptions& loss = {},
                  int window = 1024);

}  // namespace ferry
