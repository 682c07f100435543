#include <ATen/ops/stack.h>

#include <ferry/train/task.h>
#include <ferry/train/task_parts.h>

namespace ferry {
namespace {
using Values = std::function<at::Tensor(const Outputs&, const Batch&)>;

// Its sums: the elements, and their number.
class Mean final : public SummingMetric {
 public:
  Mean(std::string name, Better better, Values values)
      : name_(std::move(name)), better_(better), values_(std::move(values)) {}

  void update(const Outputs& outputs, const Batch& batch) override {
    const at::Tensor values = values_(outputs, batch).detach();
    const at::Tensor sum = values.sum(at::kDouble);
    add(at::stack({sum, sum.new_full({}, values.numel())}));
  }

  Metrics compute() const override {
    const at::Tensor counts = read();
    return {{name_, counts[0].div(counts[1]).item<double>()}};
  }

  std::string score_name() const override { return name_; }
  bool higher_is_better() const override { return better_ == Better::higher; }

 private:
  std::string name_;
  Better better_;
  Values values_;
};

}  // namespace

std::shared_ptr<Metric> mean_metric(const std::string& name, Better better, Values values) {
  return std::make_shared<Mean>(name, better, std::move(values));
}

}  // namespace ferry
