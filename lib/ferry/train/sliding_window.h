#pragma once

#include <ATen/core/Tensor.h>

#include <ferry/tensor/model.h>

namespace ferry {

// A segmenter's scores for N x C x H x W images of any size. Larger ones than `window` are taken
// in squares that overlap by a quarter or more, whose scores are averaged.
at::Tensor segment_in_windows(const Model& model, const at::Tensor& images, int64_t window);

}  // namespace ferry
