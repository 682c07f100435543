// The optimizer's whole step over many tensors: unscale, check, clip, update, cast and average.
#pragma once

#include <cstdint>

#include <ferry/kernels/launch.h>

namespace ferry::kernels {

// Elements that one block handles.
constexpr int64_t kUpdatePiece = 4096;

struct UpdateTensor {
  float* weight;
  // Each null where it is not kept. `first` is SGD's momentum or Adam's first moment.
  float* first;
  float* second;
  float* average;
  void* half;
  int64_t count;
  float weight_decay;
  float lr_factor;
};

struct UpdatePiece {
  int32_t tensor;
  // Of kUpdatePiece elements within the tensor.
  int32_t index;
};

// Worked out once a step, on the device.
struct UpdateFactors {
  float gradient;
  float first_correction;
  float second_correction_root;
  float average_weight;
};

struct UpdatePlan {
  // On the device. Pieces are in the order of their tensors.
  const UpdateTensor* tensors;
  const UpdatePiece* pieces;
  float* piece_squares;
  UpdateFactors* factors;
  const float* lr;
  float* steps;

  // On the host: where each tensor's pieces start, and last their count.
  const int32_t* first_piece;
  int tensor_count;

  bool adamw;
  bool nesterov;
  float momentum;
  double beta1;
  double beta2;
  float eps;
  float clip_norm;
  double ema;
  Dtype half_type;
};

// `gradients` is a host array of device pointers, null for a tensor that is only averaged.
// With `overflow`, a gradient that is not finite sets it to 1, and a step is skipped where it is
// 1. `loss_scale` may be null.
void update_weights(const UpdatePlan& plan, const float* const* gradients, const float* loss_scale,
                    float* overflow, cudaStream_t stream);

}  // namespace ferry::kernels
