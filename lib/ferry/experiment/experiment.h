#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include <ferry/config/config.h>
#include <ferry/run/metrics.h>

namespace ferry {

class Group;
struct Settings;

/// Trains what a config describes, as the `train` program does.
///
///   Summary summary = Experiment(Config::load("resnet18.yaml", {"train.epochs=30"})).run();
class Experiment {
 public:
  /// Checks the whole config, and does no work.
  explicit Experiment(const Config& config);

  /// Trains together with the other processes of the group. Only rank 0 writes the run folder.
  void set_group(const Group& group);

  /// Sets libtorch's generators, cuDNN switches, threads and GPU memory cap as the config says,
  /// and puts them all back.
  Summary run(bool resume = false);

  /// Empty until `run` has made or found it.
  const std::filesystem::path& run_folder() const { return run_folder_; }

 private:
  std::shared_ptr<const Settings> settings_;
  std::string name_;
  std::shared_ptr<const Group> group_;
  std::filesystem::path run_folder_;
};

}  // namespace ferry
