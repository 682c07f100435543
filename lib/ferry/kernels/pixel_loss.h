// The sums behind a segmentation loss, and their gradient, each in one sweep over the scores.
#pragma once

#include <cstdint>

#include <ferry/kernels/launch.h>

namespace ferry::kernels {

constexpr int most_pixel_classes = 256;

struct PixelLossJob {
  Dtype dtype;
  int pixels;
  int classes;
  // Pixels x classes.
  const void* scores;
  const int64_t* labels;
  // It may be null.
  const float* class_weights;
  float label_smoothing;
  float focal_gamma;
};

int pixel_loss_shares(const PixelLossJob& job);

// Writes `pixel_loss_shares` rows, which add up to what `pixel_loss_sums` of ops/ returns.
void sum_pixel_loss(const PixelLossJob& job, float* shares, cudaStream_t stream);

// `gradient` is that of one such row.
void pixel_loss_gradient(const PixelLossJob& job, const float* gradient, void* result,
                         cudaStream_t stream);

}  // namespace ferry::kernels
