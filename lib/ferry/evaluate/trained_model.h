#pragma once

#include <cmath>
#include <filesystem>
#include <future>
#include <optional>
#include <string>
#include <vector>

#include <ferry/experiment/resolve.h>
#include <ferry/experiment/sample_batches.h>
#include <ferry/experiment/shared_parts.h>
#include <ferry/formats/safetensors.h>
#include <ferry/image/image.h>
#include <ferry/platform/overlap.h>

namespace ferry {

struct Evaluation {
  Metrics metrics;
  // Nothing where the task, or the data, has no more to show.
  std::optional<report::Findings> findings;
  report::Intervals intervals;
};

struct Predictions {
  std::filesystem::path table;
  int64_t images = 0;
  // The others could not be read, and the table says why.
  int64_t done = 0;
};

// What a model made of a labelled sample.
struct Judgement {
  // Its index in the dataset, and the captions for its picture.
  report::Example example;
  // How far the prediction is from the label. NaN if the task cannot tell.
  double error = NAN;
  // For the task's columns; none if the sample is unreadable, or the output is not a number.
  std::vector<std::string> cells;
};

// The saved weights of a run, finished or not, with what is needed to use them.
class TrainedModel {
 public:
  enum class Epoch { last, best };

  // The device is chosen anew, and nothing is cached, unless the `key=value` overrides say
  // otherwise.
  TrainedModel(const std::filesystem::path& run, Epoch epoch,
               std::vector<std::string> overrides = {});

  // Makes this an ensemble with the other run, which must prepare its inputs in the same way.
  void add_member(TrainedModel other);

  const Settings& settings() const { return settings_; }
  // Returns the headings of the predictions' cells.
  std::vector<std::string> columns() const;

  // Measures the model on the run's validation split, or on the data that `data.root` names.
  Evaluation evaluate() const;

  // Starts to read the weights, so that they are there when they are needed.
  void read_ahead() { reading_ = start_reading(); }

  // Passes on what it makes of each sample. Any pictures go into `folder`.
  void judge(const std::shared_ptr<const Dataset>& samples, const std::filesystem::path& folder,
             SharedParts& shared, const std::function<void(Judgement)>& take) const;

  // Writes the features that the last layer is given, for the samples under `paths`.
  Predictions embed(const std::vector<std::filesystem::path>& paths,
                    const std::filesystem::path& folder) const;

  // Writes results for the images or texts under `paths` into `folder`.
  Predictions predict(const std::vector<std::filesystem::path>& paths,
                      const std::filesystem::path& folder, PictureOutputs pictures = {}) const;

  // Returns the model's shape. A side of `size` that is 0 stays as it was in training.
  ModelShape export_onnx(const std::filesystem::path& file, Size size = {}) const;

  // Throws an InputError if `output` would change the run's dataset, weights or model file.
  void keep_outside_inputs(const Destination& output) const;

 private:
  struct Loaded {
    // In evaluation mode. It is on the CPU unless a sweep lent it.
    Model model;
    TaskSetup setup;
    Task task;
    // The model itself, or those of the ensemble.
    std::vector<Model> members;
  };

  // The model on its device, with the batches of some samples.
  struct Session {
    Session(const TrainedModel& run, const Settings& settings,
            std::shared_ptr<const Dataset> samples, SharedParts* shared = nullptr);

    Hardware hardware;
    SampleBatches batches;
    Loaded loaded;
    std::optional<ComputeStream> stream;
  };

  std::shared_ptr<const Dataset> open_inputs(const std::vector<std::filesystem::path>& paths) const;
  Settings settings_for_inputs() const;
  void require_one_run(const std::string& command) const;

  bool overrides(const std::string& key) const;
  void check_against_marker() const;
  void require_samples_and_known_outputs(const std::string& command) const;
  std::shared_future<TensorFile> start_reading() const;
  Loaded load(const ResolvedSettings& settings, SharedParts* shared = nullptr) const;

  std::filesystem::path run_;
  Epoch epoch_;
  std::filesystem::path weights_;
  std::vector<std::string> overrides_;
  Settings settings_;
  std::vector<std::string> classes_;
  std::vector<TrainedModel> others_;
  std::shared_future<TensorFile> reading_;
};

}  // namespace ferry
