#pragma once

#include <filesystem>
#include <memory>

#include <ferry/config/config.h>
#include <ferry/run/records.h>

namespace ferry {

struct Settings;

/// Trains what a config describes, as the `train` program does.
///
///   Summary summary = Experiment(Config::load("resnet18.yaml", {"train.epochs=30"})).run();
class Experiment {
 public:
  /// Checks the whole config, and does no work.
  explicit Experiment(const Config& config);

  /// Seeds libtorch's generators, and sets its cuDNN switches for as long as it runs.
  Summary run(bool resume = false);

  /// Empty until `run` has made or found it.
  const std::filesystem::path& run_folder() const { return run_folder_; }

 private:
  std::shared_ptr<const Settings> settings_;
  std::string name_;
  std::filesystem::path run_folder_;
};

}  // namespace ferry
