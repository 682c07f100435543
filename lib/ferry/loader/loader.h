#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <ferry/data/dataset.h>
#include <ferry/loader/host/options.h>
#include <ferry/loader/host/report.h>
#include <ferry/tensor/batch.h>

namespace ferry {

/// Turns a dataset into batches on a device:
///
///   Loader batches(source.train, {.batch_size = 256}, Split::training, at::kCUDA);
///   for (const Batch& batch : batches.epoch(0)) ...
///
/// Options still automatic are fitted to `dataset`; to give two splits the same preprocessing,
/// call `fit_to_data` first. For training, reading begins at once. Only `next` and `settled` call
/// CUDA, on the caller's thread. A worker's error is thrown by `next`.
class Loader : public BatchSource {
 public:
  Loader(std::shared_ptr<const Dataset> dataset, LoaderOptions options, Split split,
         at::Device device, at::ScalarType dtype = at::kFloat);
  ~Loader() override;

  at::Device device() const override;
  /// Validation gives fewer if a whole batch is unreadable.
  int64_t batches_per_epoch() const override;
  void start(int64_t epoch, int64_t first_batch) override;
  std::optional<Batch> next() override;
  /// Lets the pixel cache have the GPU memory that is still free. Implied by the 32nd batch.
  void settled() override;
  /// Training gives every process equally many batches, and validation leaves none out.
  bool share(int rank, int processes) override;
  double seconds_worked_ahead() const override;

  /// As fitted. For whole validation images, the batch size may have been lowered.
  const LoaderOptions& options() const;
  /// The dataset's indices of the samples in the last batch.
  const std::vector<uint32_t>& last_samples() const;

  /// These may be called from any thread. Those found so far, sorted by name.
  std::vector<SkippedFile> skipped_files() const;
  /// One line on where pixels will be kept.
  std::string describe_cache() const;
  CacheUse cache_use() const;
  LoaderTimes times() const;
  /// Whether uploads come from pinned memory; known after the first batch.
  bool pinned() const;
  /// Gives up half of the cache in RAM for good, and returns how many bytes that was.
  uint64_t release_memory();

  /// The same for the cache on the GPU. Call it when your own code runs out of memory there, from
  /// the thread that calls `next`.
  uint64_t release_gpu_memory();

  // For Ferry's own use. From now on, a very large validation image and its mask stay on the host,
  // as bytes. Returns the function that turns any part of any batch's inputs into a model's inputs.
  std::function<at::Tensor(const at::Tensor&)> leave_large_images_as_bytes();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// From N x H x W x C bytes to a model's inputs, as a Loader makes them, in one kernel on the
/// current stream. `mean` and `std` are as in LoaderOptions.
at::Tensor normalize_images(const at::Tensor& images, const std::vector<double>& mean,
                            const std::vector<double>& std, at::ScalarType dtype);

}  // namespace ferry
