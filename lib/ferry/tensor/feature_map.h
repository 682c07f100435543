// Lets a heat map take the gradient at a model's last layer that still has rows and columns.
#pragma once

#include <ATen/core/Tensor.h>

namespace ferry {

// While it lives, it holds the last feature map that this thread has noted.
struct FeatureMapWatch {
  FeatureMapWatch();
  ~FeatureMapWatch();
  FeatureMapWatch(const FeatureMapWatch&) = delete;
  FeatureMapWatch& operator=(const FeatureMapWatch&) = delete;

  at::Tensor features;
  int64_t channel_dimension = 1;
  int64_t rows = 0;
  int64_t columns = 0;
};

// Returns `features`; under a watch, as the start of autograd's graph. Apart from the samples and
// the channels, it has rows x columns places, which may follow some others such as a class token.
at::Tensor note_feature_map(const at::Tensor& features, int64_t channel_dimension, int64_t rows,
                            int64_t columns);

}  // namespace ferry
