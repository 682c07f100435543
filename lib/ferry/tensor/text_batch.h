#pragma once

#include <ATen/ops/empty.h>

#include <ferry/base/error.h>
#include <ferry/tensor/batch.h>

namespace ferry {

// The inputs of a Batch of texts. A model lays the tokens of all texts end to end, so that it does
// no work on their padding.
struct TextInputs {
  // Each is texts x places of int64, with the padding at the end of a row. The mask is 0 there.
  at::Tensor ids;
  at::Tensor mask;
  at::Tensor types;
  // At least the number of tokens. The host must know it, since it is a size in a CUDA graph.
  int64_t room = 0;

  // `room` is the second size of an empty tensor, which a slice of the batch leaves as it is.
  static TextInputs of(const Batch& batch) {
    const std::vector<at::Tensor>& more = batch.more_inputs;
    if (more.size() != 3) {
      throw InputError("this model reads texts, and the batch is not one of Ferry's text batches",
                       "train it with --config bert.yaml on a table, or choose another model");
    }
    return {batch.inputs, more[0], more[1], std::min(more[2].size(1), batch.inputs.numel())};
  }

  Batch with_targets(at::Tensor targets) const {
    return {.inputs = ids,
            .targets = std::move(targets),
            .more_inputs = {mask, types, at::empty({0, room}, ids.options())}};
  }
};

}  // namespace ferry
