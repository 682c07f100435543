#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <ferry/experiment/resolve.h>
#include <ferry/image/image.h>
#include <ferry/platform/overlap.h>

namespace ferry {

struct Evaluation {
  Metrics metrics;
  // Nothing where the task, or the data, has no more to show.
  std::optional<report::Findings> findings;
};

struct Predictions {
  std::filesystem::path table;
  int64_t images = 0;
  // The others could not be read, and the table says why.
  int64_t done = 0;
};

// The saved weights of a run, finished or not, with what is needed to use them.
class TrainedModel {
 public:
  enum class Epoch { last, best };

  // The device is chosen anew, and nothing is cached, unless the `key=value` overrides say
  // otherwise.
  TrainedModel(const std::filesystem::path& run, Epoch epoch,
               std::vector<std::string> overrides = {});

  const Settings& settings() const { return settings_; }

  // Measures the model on the run's validation split, or on the data that `data.root` names.
  Evaluation evaluate() const;

  // Writes results for the images under `paths` into `folder`.
  Predictions predict(const std::vector<std::filesystem::path>& paths,
                      const std::filesystem::path& folder, MaskOutputs masks = {}) const;

  // Returns the model's shape. A side of `size` that is 0 stays as it was in training.
  ModelShape export_onnx(const std::filesystem::path& file, Size size = {}) const;

  // Throws an InputError if `output` would change the run's dataset, weights or model file.
  void keep_outside_inputs(const Destination& output) const;

 private:
  struct Loaded {
    // On the CPU, in evaluation mode.
    Model model;
    TaskSetup setup;
    Task task;
  };

  bool overrides(const std::string& key) const;
  void check_against_marker() const;
  void require_images_and_known_outputs(const std::string& command) const;
  Loaded load(const ResolvedSettings& settings) const;

  std::filesystem::path run_;
  Epoch epoch_;
  std::filesystem::path weights_;
  std::vector<std::string> overrides_;
  Settings settings_;
  std::vector<std::string> classes_;
};

}  // namespace ferry
