// The parts of the fused BatchNorm that the fused stem shares.
#pragma once

#include <ferry/kernels/layers.h>
#include <ferry/ops/detail/backward.h>
#include <ferry/ops/fused.h>

namespace ferry::fast_path {

// What backward reads. Only the first two are always defined.
enum NormalizeSaved {
  saved_input,
  saved_table,
  saved_mask,
  saved_residual,
  saved_winners,
  saved_taps,
  saved_count
};

struct Normalized {
  Features features;
  Tensors saved;
};

// `input` is dense. `table` holds the batch's statistics; without it, the running ones are used.
Normalized apply_normalization(const at::Tensor& input, const at::Tensor& table,
                               const Normalization& norm, const Epilogue& then, bool differentiate);

// The first half of backward, which gives the gradients of the parameters.
struct NormGradients {
  NormGradients(const BackwardCall& call, kernels::Nonlinearity nonlinearity, bool had_residual);

  at::Tensor weight;
  at::Tensor bias;
  // The gradient before the nonlinearity, or else the output's own.
  at::Tensor inner;
  at::Tensor slopes;
  // It points into the tensors above, for the second half.
  kernels::NormBackward job;
};

}  // namespace ferry::fast_path
