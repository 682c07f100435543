#pragma once

#include <functional>
#include <memory>
#include <optional>

#include <ferry/data/opened_data.h>
#include <ferry/experiment/resolve.h>
#include <ferry/loader/host/shared_cache.h>
#include <ferry/tensor/backup.h>
#include <ferry/weights/weights.h>

namespace ferry {

class TrainStep;

// What one run of a sweep leaves for the next. It keeps only the latest of each kind, so memory
// does not grow. None of it changes a result.
class SharedParts {
 public:
  Source open(const Settings& asked);
  // Calls `check` unless it has passed for the data that is open.
  void check_data_once(const std::function<void()>& check);
  const Weights& weights(const Settings& asked);
  // Returns the model as `make` would, and leaves libtorch's generators as that would.
  Model model(const ResolvedSettings& settings, const std::function<Model()>& make);
  // The place for that model's step and its CUDA graphs, or null if they cannot be kept. It holds
  // an earlier run's step if that suits these settings.
  std::shared_ptr<TrainStep>* step(const ResolvedSettings& settings);
  // Lends the model to be given other weights, if it suits these settings.
  std::optional<Model> spare_model(const ResolvedSettings& settings);
  void forget_model() { start_.reset(); }

  // Frees the caches. Returns whether there was anything to free.
  bool release();

  const std::shared_ptr<detail::SharedCache> cache = std::make_shared<detail::SharedCache>();

 private:
  struct Start {
    FlatSettings key;
    Model model;
    Backup state;
    RawTensors generators;
    bool is_reused = false;
    FlatSettings step_key;
    std::shared_ptr<TrainStep> step;
  };

  FlatSettings data_key_;
  std::optional<OpenedData> data_;
  bool is_data_checked_ = false;
  std::string weights_key_;
  Weights weights_;
  std::optional<Start> start_;
};

}  // namespace ferry
