// What the built-in tasks share. Each learns its device on first use, before any capture.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/tensor.h>

#include <memory>
#include <vector>

#include <ferry/tensor/at_least_fp32.h>
#include <ferry/train/collector.h>
#include <ferry/train/task.h>

namespace ferry {

// A loss that is a function of sums over the samples. Validation adds those sums up over the whole
// split, so its result does not depend on how the split is cut into batches or tiles.
struct SummedLoss {
  at::Tensor operator()(const Outputs& outputs, const Batch& batch) const {
    return of_batch(outputs, batch);
  }

  Loss of_batch;
  // Returns a vector.
  Loss sums;
  std::function<at::Tensor(const at::Tensor& sums)> of_sums;
};

// Returns a loss that first lets `check` throw. A SummedLoss stays one.
inline Loss with_check(const Loss& loss,
                       const std::function<void(const Outputs&, const Batch&)>& check) {
  const auto checked = [&](const Loss& inner) -> Loss {
    return [inner, check](const Outputs& outputs, const Batch& batch) {
      check(outputs, batch);
      return inner(outputs, batch);
    };
  };
  const auto* summed = loss.target<SummedLoss>();
  if (summed == nullptr) return checked(loss);
  return SummedLoss{checked(summed->of_batch), checked(summed->sums), summed->of_sums};
}

// A metric that one tensor of sums describes.
class SummingMetric : public Metric {
 public:
  void reset() override {
    if (sums_.defined()) sums_.zero_();
  }

  std::optional<std::vector<at::Tensor>> state() const override {
    return sums_.defined() ? std::vector{sums_} : std::vector<at::Tensor>();
  }

  void merge(const std::vector<at::Tensor>& state) override {
    for (const at::Tensor& other : state) {
      add(sums_.defined() ? other.to(sums_.device()) : other.clone());
    }
  }

 protected:
  void add(const at::Tensor& counts) {
    if (sums_.defined() && sums_.device() == counts.device()) {
      sums_.add_(counts);
    } else {
      sums_ = counts;
    }
  }

  at::Tensor read() const { return sums_.cpu(); }

 private:
  at::Tensor sums_;
};

// A metric that needs a row for each sample, as a ranking does, and may have sums too.
class RowMetric : public SummingMetric, public Collector {
 public:
  void reset() final {
    SummingMetric::reset();
    rows_.clear();
  }

  void update(const Outputs& outputs, const Batch& batch) final {
    if (const at::Tensor rows = digest(outputs, batch); rows.defined()) keep(rows, batch);
  }

  at::Tensor digest(const Outputs& outputs, const Batch& batch) final {
    add(sums_of(outputs, batch));
    return rows_of(outputs, batch);
  }

  void keep(const at::Tensor& rows, const Batch& /*batch*/) final {
    rows_.push_back(rows.detach());
  }

  std::optional<std::vector<at::Tensor>> state() const final {
    auto tensors = SummingMetric::state();
    if (tensors && !rows_.empty()) tensors->push_back(at::cat(rows_));
    return tensors;
  }

  void merge(const std::vector<at::Tensor>& state) final {
    if (!state.empty()) SummingMetric::merge({state[0]});
    if (state.size() > 1)
      rows_.push_back(rows_.empty() ? state[1] : state[1].to(rows_[0].device()));
  }

 protected:
  // The first sum counts the samples.
  virtual at::Tensor sums_of(const Outputs& outputs, const Batch& /*batch*/) const {
    return outputs.new_full({1}, outputs.size(0), at::kLong);
  }
  // May be undefined.
  virtual at::Tensor rows_of(const Outputs& outputs, const Batch& batch) const = 0;

  // Returns floats on the host. They are undefined unless every sample has its row, which is not so
  // where a CUDA graph has captured `update`.
  at::Tensor read_rows() const {
    if (rows_.empty()) return {};
    const at::Tensor rows = at::cat(rows_).to(at::kCPU, at::kFloat);
    return rows.size(0) == read()[0].item<int64_t>() ? rows : at::Tensor();
  }

 private:
  std::vector<at::Tensor> rows_;
};

// Numbers from a config, such as class weights, that move to the device at their first use.
class DeviceVector {
 public:
  explicit DeviceVector(const std::vector<double>& values)
      : values_(std::make_shared<at::Tensor>(values.empty() ? at::Tensor() : at::tensor(values))) {}

  // Returns them with the device and type of `scores`, but in fp32 at least. The result is
  // undefined if there are none.
  const at::Tensor& beside(const at::Tensor& scores) const {
    const at::ScalarType type = c10::promoteTypes(scores.scalar_type(), at::kFloat);
    if (values_->defined()) *values_ = values_->to(scores.device(), type);
    return *values_;
  }

 private:
  std::shared_ptr<at::Tensor> values_;
};

// For tags and numbers. MixUp and CutMix blend the targets, and one that is unknown stays so.
inline at::Tensor blended_targets(const Batch& batch) {
  if (!batch.mixed_targets.defined()) return batch.targets;
  return batch.targets.lerp(batch.mixed_targets, batch.mixed_share.unsqueeze(1));
}

// Returns the mean of what `each` gives for the scores and targets, over the targets that are
// known.
inline SummedLoss mean_where_known(
    const std::function<at::Tensor(const at::Tensor& scores, const at::Tensor& targets)>& each) {
  const auto sums = [each](const Outputs& outputs, const Batch& batch) {
    const at::Tensor scores = at_least_fp32(outputs);
    const at::Tensor targets = blended_targets(batch).to(scores.scalar_type());
    const at::Tensor is_unknown = targets.isnan();
    const at::Tensor losses =
        each(scores, targets.masked_fill(is_unknown, 0)).masked_fill(is_unknown, 0);
    return at::cat(
        {losses.sum().reshape(1), is_unknown.logical_not().sum(losses.scalar_type()).reshape(1)});
  };
  const auto mean = [](const at::Tensor& both) { return both[0].div(both[1].clamp_min(1)); };
  return {[=](const Outputs& outputs, const Batch& batch) { return mean(sums(outputs, batch)); },
          sums, mean};
}

}  // namespace ferry
