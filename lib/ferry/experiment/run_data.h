#pragma once

#include <memory>

#include <ferry/experiment/hardware.h>
#include <ferry/experiment/settings.h>
#include <ferry/loader/loader.h>

namespace ferry {

// The batches that a config asks for, of images or of plain tensors.
struct RunData {
  // Opens the data, and settles each `auto` in `settings` that depends on it.
  RunData(Settings& settings, const Hardware& hardware);

  // For tensors, its two datasets are null.
  Source source;
  int64_t train_samples = 0;
  int64_t val_samples = 0;
  ModelShape shape;

  std::unique_ptr<BatchSource> train;
  // Null where there is no validation.
  std::unique_ptr<BatchSource> val;
  // The same two, where they hold images.
  Loader* train_loader = nullptr;
  Loader* val_loader = nullptr;

 private:
  void open_images(Settings& settings, const Hardware& hardware);
  void open_tensors(Settings& settings, at::Device device);
};

}  // namespace ferry
