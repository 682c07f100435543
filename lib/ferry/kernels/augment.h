// From cached or uploaded pixels to a model's inputs. Outputs are N x H x W x C, and C is 1 or 3.
#pragma once

#include <ferry/augment/pixel_ops.h>
#include <ferry/augment/plan.h>
#include <ferry/kernels/launch.h>

namespace ferry::kernels {

struct Squares {
  const SamplePlan* plans;
  int count;
  int side;
  int channels;
};

// Crops, resizes, flips, normalises and erases: all that most batches need.
void crop_and_normalize(const Squares& squares, const Normalization& normalization, Dtype dtype,
                        void* output, cudaStream_t stream);

// The same in three steps, for batches with pixel ops or mixing. `spare` is as large as `images`.
void crop(const Squares& squares, uint8_t* images, cudaStream_t stream);
void apply_ops(const Squares& squares, const PixelOps* ops, uint8_t* images, uint8_t* spare,
               cudaStream_t stream);
void finish(const Unfinished& batch, int channels, Dtype dtype, void* output, cudaStream_t stream);

}  // namespace ferry::kernels
