// What `predict` does with a segmenter.
#pragma once

#include <ferry/image/image.h>
#include <ferry/tasks/task_type.h>

namespace ferry {

PredictionWriter make_mask_writer(const PredictionJob& job);

// Turns a C x ... x W input, normalised or still of bytes, into ... x W x 3 bytes.
at::Tensor pixels_of(const at::Tensor& input, const LoaderOptions& options);

// Both take contiguous tensors of bytes on the host.
ImageView view_of(const at::Tensor& pixels);
std::span<const uint8_t> span_of(const at::Tensor& classes);

}  // namespace ferry
