#include <ATen/core/Reduction.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/stack.h>

#include <ferry/train/task.h>
#include <ferry/train/task_parts.h>

namespace ferry {
namespace {

// Among fewer classes, being in the top five says little.
constexpr int64_t kClassesForTop5 = 20;

// Its sums: samples, those that were right, and those in the top five.
class Accuracy final : public SummingMetric {
 public:
  void update(const Outputs& outputs, const Batch& batch) override {
    const at::Tensor right = outputs.argmax(1).eq(batch.targets);
    std::vector<at::Tensor> counts{right.new_full({}, right.numel(), at::kLong), right.sum()};
    if (outputs.size(1) >= kClassesForTop5) {
      counts.push_back(std::get<1>(outputs.topk(5, 1)).eq(batch.targets.unsqueeze(1)).sum());
    }
    add(at::stack(counts));
  }

  Metrics compute() const override {
    const at::Tensor counts = read();
    const auto share = [&](int at) { return counts[at].item<double>() / counts[0].item<double>(); };
    Metrics metrics{{"accuracy", share(1)}};
    if (counts.numel() > 2) metrics["top5_accuracy"] = share(2);
    return metrics;
  }

  std::string score_name() const override { return "accuracy"; }
};

}  // namespace

Task classification(const LossOptions& options) {
  const auto loss = [smoothing = options.label_smoothing,
                     weights = ClassWeights(options.class_weights)](const at::Tensor& outputs,
                                                                    const Batch& batch) {
    const at::Tensor scores = at_least_fp32(outputs);
    const auto against = [&](const at::Tensor& targets, at::Reduction::Reduction reduction) {
      return at::cross_entropy_loss(scores, targets, weights.beside(scores), reduction, -100,
                                    smoothing);
    };
    if (!batch.mixed_targets.defined()) return against(batch.targets, at::Reduction::Mean);
    return against(batch.targets, at::Reduction::None)
        .lerp(against(batch.mixed_targets, at::Reduction::None),
              batch.mixed_share.to(scores.scalar_type()))
        .mean();
  };
  return {.loss = loss, .metric = std::make_shared<Accuracy>()};
}

}  // namespace ferry
