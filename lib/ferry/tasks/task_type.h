// A value of a config's `task`. Each is one subclass, in a file of its own.
#pragma once

#include <any>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <ferry/config/catalog.h>
#include <ferry/graph/export.h>
#include <ferry/models/registry.h>
#include <ferry/report/findings.h>
#include <ferry/report/prediction_table.h>
#include <ferry/tasks/observer.h>
#include <ferry/train/task.h>

namespace ferry {

// What a config says to its task.
struct TaskOptions {
  // `loss.name`, which may be one of the task's own losses.
  Choice loss_choice;
  // Whether it is the user's instead. That loss is given the targets as the data has them.
  bool has_registered_loss = false;
  LossOptions loss;
  // Derives the loss's class weights from the training data.
  bool balance = false;
  // The largest side that a segmenter takes at once outside training.
  int window = 1024;
  // The values of the keys that only this task has.
  std::any own;
};

// A task's options once they are resolved, and what it learns to predict.
struct TaskSetup {
  TaskOptions options;
  // Of the classes, the tags or the numbers.
  std::vector<std::string> names;
  // What validation chose for saved weights, such as thresholds. Unset in training.
  std::optional<Metrics> fitted;
};

// Each function reads the whole training split.
struct TrainingTargets {
  std::vector<std::string> names;
  // For labels and masks: each class's fraction.
  std::function<std::vector<double>()> class_shares;
  // For tags and numbers: a row for each sample, on the CPU.
  std::function<at::Tensor()> values;
};

// The pictures that `predict` may be asked for. The first two are for a segmenter.
struct PictureOutputs {
  bool probabilities = false;
  // Enlarges the masks of a run that resizes its images to the size of those.
  bool full_size = false;
  bool heat_maps = false;
};

struct PredictionJob {
  TaskSetup setup;
  Task task;
  Model model;
  Samples samples;
  std::filesystem::path folder;
  PictureOutputs pictures;
};

// Runs the model on the last batch, writes any pictures, and returns the cells for each sample.
// A sample whose output is not a number has none.
using PredictionWriter = std::function<std::vector<std::vector<std::string>>(const Batch&)>;

class TaskType {
 public:
  struct Traits {
    TargetKind target = TargetKind::label;
    std::vector<ModelKind> models{ModelKind::classification};
    // Which of the keys in LossOptions, and `balance`, it uses.
    std::vector<std::string> loss_keys;
    // The values of `loss.name` that it has itself.
    std::vector<std::string> loss_names;
    // If false, a registered loss alone knows what the targets and the outputs mean.
    bool knows_outputs = true;
    // Otherwise it is the user's code, which a CUDA graph captures only if they ask.
    bool is_built_in = true;
    // For `predict`: what it says that it did, and the folders that it fills beside its table.
    std::string verb = "predicted";
    std::vector<std::string> picture_folders;
  };

  explicit TaskType(Traits traits) : traits(std::move(traits)) {}
  virtual ~TaskType() = default;

  // Names its own keys in the `loss` section.
  virtual void declare(Keys& /*keys*/, TaskOptions& /*options*/) const {}
  // Sets what is still automatic, where this task needs other values than the images suggest.
  virtual void suggest(AugmentOptions& /*augment*/) const {}
  // Fills in what the training data decides. By default that is the class weights.
  virtual void resolve(TaskOptions& options, const TrainingTargets& targets) const;

  // Returns how many scores the model must give.
  virtual int outputs(const TaskSetup& setup) const { return static_cast<int>(setup.names.size()); }
  virtual Task make(const TaskSetup& setup) const = 0;

  // For the report and `eval`. The observer may be null; it may change how `task` validates.
  virtual std::unique_ptr<Observer> observe(const TaskSetup& /*setup*/, Task& /*task*/,
                                            const Samples& /*samples*/) const {
    return nullptr;
  }
  virtual report::Findings examine(const TaskSetup& /*setup*/, const Notes& /*notes*/) const {
    return {};
  }

  // These take an observer's rows. The first says how far each prediction is from its label.
  virtual at::Tensor errors(const TaskSetup& /*setup*/, const at::Tensor& rows) const {
    return rows.flatten();
  }
  virtual std::vector<report::Example::Caption> captions(const TaskSetup& setup,
                                                         const at::Tensor& row) const;

  // Returns the outputs of an ensemble, as if from a model with the first member's setup.
  virtual at::Tensor average(const std::vector<TaskSetup>& /*setups*/,
                             const at::Tensor& stacked) const {
    return stacked.mean(0);
  }

  // For predictions.csv. By default, a writer turns each row of `predict` into `cells`.
  virtual std::vector<std::string> columns(const TaskSetup& /*setup*/) const { return {}; }
  virtual PredictionWriter writer(const PredictionJob& job) const;
  virtual at::Tensor predict(const TaskSetup& /*setup*/, const Outputs& outputs) const {
    return outputs;
  }
  virtual std::vector<std::string> cells(const TaskSetup& setup, std::span<const float> row) const;

  // For ONNX: what follows the model, and lists of numbers for the metadata.
  virtual detail::GraphOutput graph_output(const TaskSetup& /*setup*/) const { return {}; }
  virtual std::map<std::string, std::vector<double>> metadata(const TaskSetup& /*setup*/) const {
    return {};
  }

  const Traits traits;

 protected:
  // `text` says what the errors are.
  report::Section worst_section(const TaskSetup& setup, const SampleRows& seen,
                                const std::string& text) const;

  // Returns scores whose softmax over the classes is the mean of the members'.
  static at::Tensor average_probabilities(const at::Tensor& stacked) {
    return stacked.log_softmax(2).logsumexp(0);
  }

  // Returns `first`, and then each name after `prefix`.
  static std::vector<std::string> headings(std::vector<std::string> first,
                                           const std::string& prefix,
                                           const std::vector<std::string>& names);
};

Catalog<std::shared_ptr<const TaskType>>& task_types();

}  // namespace ferry
