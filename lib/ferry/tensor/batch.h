#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>

namespace ferry {

/// Samples on the training device, the first dimension counting them.
struct Batch {
  /// Images are normalised, N x C x H x W, and channels-last in memory.
  at::Tensor inputs;
  /// Class indices, as int64.
  at::Tensor targets;
  /// Only under MixUp or CutMix: each sample's second class, and that class's share as float32.
  at::Tensor mixed_targets;
  at::Tensor mixed_share;

  int64_t size() const { return inputs.size(0); }
};

/// What a Trainer draws batches from.
class BatchSource {
 public:
  virtual ~BatchSource() = default;

  virtual at::Device device() const = 0;
  virtual int64_t batches_per_epoch() const = 0;

  /// Makes `next` continue from that batch of that epoch, both counted from 0. The batches must
  /// depend on nothing but these two numbers, or a resumed run would differ from an unbroken one.
  virtual void start(int64_t epoch, int64_t first_batch) = 0;

  /// Nothing at the end of the epoch. The tensors are ready on the caller's current stream, and
  /// stay valid for as long as the caller holds them.
  virtual std::optional<Batch> next() = 0;

  /// The caller has run a step, and holds all the device memory that it needs.
  virtual void settled() {}
};

}  // namespace ferry
