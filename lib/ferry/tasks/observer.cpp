#include <ferry/tasks/observer.h>

#include <ATen/ops/cat.h>
#include <ATen/ops/tensor.h>

namespace ferry {
namespace {

class RowObserver final : public Observer {
 public:
  RowObserver(const Samples& samples,
              std::function<at::Tensor(const Outputs&, const Batch&)> rows_of)
      : last_(samples.last), rows_of_(std::move(rows_of)) {}

  void reset() override {
    rows_.clear();
    samples_.clear();
  }

  at::Tensor digest(const Outputs& outputs, const Batch& batch) override {
    return rows_of_(outputs, batch).to(at::kFloat);
  }

  void keep(const at::Tensor& digested, const Batch& /*batch*/) override {
    rows_.push_back(digested);
    samples_.insert(samples_.end(), last_.begin(), last_.end());
  }

  Notes take() override {
    if (rows_.empty()) return {};
    return {{"samples", at::tensor(samples_)}, {"rows", at::cat(rows_).cpu()}};
  }

 private:
  const std::vector<uint32_t>& last_;
  std::function<at::Tensor(const Outputs&, const Batch&)> rows_of_;
  std::vector<at::Tensor> rows_;
  std::vector<int64_t> samples_;
};

}  // namespace

std::unique_ptr<Observer> observe_rows(
    const Samples& samples, std::function<at::Tensor(const Outputs&, const Batch&)> rows_of) {
  return std::make_unique<RowObserver>(samples, std::move(rows_of));
}

SampleRows::SampleRows(const Notes& notes) {
  const auto [sorted, order] = notes.at("samples").sort();
  samples = sorted;
  rows = notes.at("rows").index_select(0, order);
}

std::vector<int64_t> worst_of(const at::Tensor& errors) {
  constexpr int64_t kShown = 16;
  const at::Tensor order =
      errors.argsort(/*stable=*/true, 0, /*descending=*/true).slice(0, 0, kShown);
  return {order.const_data_ptr<int64_t>(), order.const_data_ptr<int64_t>() + order.numel()};
}

}  // namespace ferry
