// The mean cross entropy of a batch, and its gradient.
#pragma once

#include <cstdint>

#include <ferry/kernels/launch.h>

namespace ferry::kernels {

// What forward leaves of one sample.
struct SampleLoss {
  float largest;
  float log_total;
  // The sum of the factors of its log-probabilities.
  float mass;
  float loss;
  float weight;
};

struct ClassLossJob {
  Dtype dtype;
  int samples;
  int classes;
  // Samples x classes.
  const void* scores;
  const int64_t* labels;
  // These three may be null.
  const int64_t* mixed_labels;
  const float* mixed_shares;
  const float* class_weights;
  int64_t ignored_label;
  float label_smoothing;
  // Forward writes these, and backward reads them.
  SampleLoss* of_samples;
  float* total_weight;
};

void mean_class_loss(const ClassLossJob& job, float* mean, cudaStream_t stream);

// `gradient` is that of the mean, and `result` is like the scores.
void class_loss_gradient(const ClassLossJob& job, const float* gradient, void* result,
                         cudaStream_t stream);

}  // namespace ferry::kernels
