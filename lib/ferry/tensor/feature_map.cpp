#include <ferry/tensor/feature_map.h>

#include <c10/core/GradMode.h>

namespace ferry {
namespace {

thread_local FeatureMapWatch* feature_map_watch = nullptr;

}  // namespace

FeatureMapWatch::FeatureMapWatch() { feature_map_watch = this; }

FeatureMapWatch::~FeatureMapWatch() { feature_map_watch = nullptr; }

at::Tensor note_feature_map(const at::Tensor& features, int64_t channel_dimension, int64_t rows,
                            int64_t columns) {
  FeatureMapWatch* const watch = feature_map_watch;
  if (watch == nullptr) return features;
  // The watcher's own guard turns this off again.
  c10::GradMode::set_enabled(true);
  watch->channel_dimension = channel_dimension;
  watch->rows = rows;
  watch->columns = columns;
  return watch->features = features.detach().requires_grad_();
}

}  // namespace ferry
