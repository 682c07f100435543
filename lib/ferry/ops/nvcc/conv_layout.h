#pragma once

#include <optional>

#include <ferry/kernels/stem.h>
#include <ferry/ops/fused.h>
#include <ferry/ops/nvcc/conv_problem.h>

namespace ferry::fast_path {

// A convolution as cuDNN will see it.
struct Layout {
  at::ScalarType type;
  ConvProblem problem;
  // Set for a first layer, whose few channels would leave the tensor cores idle.
  std::optional<kernels::Regrouping> images;
  std::optional<kernels::Regrouping> filters;

  // Returns whether Ferry's own kernels take cuDNN's place, on the current device.
  bool is_stem() const {
    return filters && filters->block == 2 && problem.filters == kernels::stem_filters &&
           filters->source.height == kernels::stem_side &&
           filters->source.width == kernels::stem_side && kernels::has_stem_kernels();
  }
};

// Returns nothing for a convolution that the fast path does not cover.
std::optional<Layout> layout_of(const at::Tensor& input, const Convolution& conv);

// Returns the tensor itself if there is no plan.
at::Tensor regrouped(const at::Tensor& tensor, const std::optional<kernels::Regrouping>& plan);

}  // namespace ferry::fast_path
