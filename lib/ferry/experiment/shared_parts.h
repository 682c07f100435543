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

// What one run of a sweep leaves for the next. It keeps only the latest of each kind, so memory
// does not grow. None of it changes a result.
class SharedParts {
 public:
  Source open(const Settings& asked);
  const Weights& weights(const Settings& asked);
  // Returns the model as `make` would, and leaves libtorch's generators as that would.
  Model model(const ResolvedSettings& settings, const std::function<Model()>& make);

  // Frees the caches. Returns whether there was anything to free.
  bool release();

  const std::shared_ptr<detail::SharedCache> cache = std::make_shared<detail::SharedCache>();

 private:
  struct Start {
    FlatSettings key;
    Model model;
    Backup state;
    RawTensors generators;
  };

  FlatSettings data_key_;
  std::optional<OpenedData> data_;
  std::string weights_key_;
  Weights weights_;
  std::optional<Start> start_;
};

}  // namespace ferry
