#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <memory>

#include <ferry/dist/group.h>
#include <ferry/tensor/model.h>

namespace ferry {

/// Keeps the copies of a model alike on all ranks, in a loop of your own:
///
///   DataParallel parallel(group, net->named_parameters().pairs(), net->named_buffers().pairs());
///   batches.share(group.rank(), group.size());
///   ...
///   parallel.backward(loss);  // in place of loss.backward()
///   optimizer.step();
///
/// Make it after moving the model to its device, and before making the optimizer.
class DataParallel {
 public:
  /// Gives every rank the values of rank 0. Gradients travel in buckets of about `bucket_bytes`.
  DataParallel(const Group& group, const NamedTensors& parameters, const NamedTensors& buffers = {},
               int64_t bucket_bytes = 16 << 20);

  /// Runs the backward pass, sending each bucket as soon as it is full. Afterwards every gradient
  /// is the mean over the ranks, and the buffers are those of rank 0. A parameter that no rank
  /// used still has no gradient, and an overflow on one rank shows on all.
  /// To accumulate, call the loss's own `backward` for all batches but the last.
  void backward(const at::Tensor& loss);

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace ferry
