#pragma once

#include <memory>

#include <ferry/experiment/resolve.h>
#include <ferry/experiment/sample_batches.h>

namespace ferry {

class SharedParts;

// Opens the images or texts of `data.root`, or the images of a registered dataset.
Source open_samples(const Settings& settings);
// The same, for commands that have no use for texts.
Source open_images(const Settings& settings);

// The batches that a config asks for, of images, texts or plain tensors.
struct RunData {
  RunData(const Settings& asked, const Hardware& hardware, const Weights* weights = nullptr,
          SharedParts* shared = nullptr);

  ResolvedSettings settings;
  // For tensors, its two datasets are null.
  Source source;
  int64_t train_samples = 0;
  int64_t val_samples = 0;

  BatchSource* train = nullptr;
  // Null where there is no validation.
  BatchSource* val = nullptr;
  // The same two, where they hold images.
  Loader* train_loader = nullptr;
  Loader* val_loader = nullptr;
  // It is set where validation has images or texts.
  std::optional<SampleBatches> val_batches;

 private:
  void load_samples(const Hardware& hardware);
  void load_tensors(const TensorSource& tensors, at::Device device);

  std::optional<SampleBatches> train_batches_;
  std::optional<TensorBatches> train_tensors_;
  std::optional<TensorBatches> val_tensors_;
};

}  // namespace ferry
