// Notes what a model made of each validation sample, for the report and for `eval`.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <ferry/loader/loader.h>
#include <ferry/train/collector.h>

namespace ferry {

// Says which samples the batches hold.
struct Samples {
  const Dataset& dataset;
  // The indices of those in the last batch.
  const std::vector<uint32_t>& last;
  // It is null for texts.
  Loader* images = nullptr;
};

// Tensors on the host. Those of several ranks are joined along their first dimension.
using Notes = std::map<std::string, at::Tensor>;

// Its notes stay on the device until they are taken.
class Observer : public Collector {
 public:
  // Returns those of the last pass; none if it had no sample.
  virtual Notes take() = 0;
};

// Keeps the row of floats that `rows_of` returns for each sample.
std::unique_ptr<Observer> observe_rows(
    const Samples& samples, std::function<at::Tensor(const Outputs&, const Batch&)> rows_of);

// The notes of such an observer, in the order of the dataset.
struct SampleRows {
  explicit SampleRows(const Notes& notes);

  uint32_t sample(int64_t row) const { return samples[row].item<int64_t>(); }

  at::Tensor samples;
  at::Tensor rows;
};

// Returns the places of the few largest errors, worst first. NaN counts as the worst.
std::vector<int64_t> worst_of(const at::Tensor& errors);

}  // namespace ferry
