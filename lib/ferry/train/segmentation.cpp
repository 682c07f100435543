// Pixels are picked by comparison with each class rather than by index: ATen's indexed forms
// (nll_loss2d, bincount, scatter) wait for the host or differ from run to run on a GPU.
#include <ATen/ops/arange.h>
#include <ATen/ops/stack.h>

#include <ferry/train/sliding_window.h>
#include <ferry/train/task.h>
#include <ferry/train/task_parts.h>

namespace ferry {
namespace {

// From N x classes x H x W to pixels x classes, which costs nothing in channels-last.
at::Tensor as_rows(const at::Tensor& outputs) {
  return outputs.permute({0, 2, 3, 1}).reshape({-1, outputs.size(1)});
}

// Pixels x classes; a negative label's row is all false.
at::Tensor one_hot(const at::Tensor& labels, int64_t classes) {
  return labels.reshape({-1, 1}).eq(at::arange(classes, labels.options()));
}

// As torch.nn.functional.cross_entropy, except that a batch with nothing labelled gives 0.
at::Tensor cross_entropy(const at::Tensor& log_chances, const at::Tensor& truth,
                         const at::Tensor& weights, const LossOptions& options) {
  const at::Tensor weighted = weights.defined() ? truth.mul(weights) : truth;
  at::Tensor shares = weighted;
  if (options.label_smoothing > 0) {
    const at::Tensor labelled = truth.sum(1, true);
    const double each = options.label_smoothing / static_cast<double>(truth.size(1));
    shares = weighted.mul(1 - options.label_smoothing)
                 .add(weights.defined() ? labelled.mul(weights) : labelled, each);
  }
  if (options.focal_gamma > 0) {
    // The floor keeps the gradient finite at a chance of 1 under an exponent below 1.
    shares = shares.mul(log_chances.expm1().neg().clamp_min(1e-12).pow(options.focal_gamma));
  }
  return log_chances.mul(shares).sum().neg().div(weighted.sum().clamp_min(1e-12));
}

// One less the mean soft Dice over the batch; with two classes, of the second alone.
at::Tensor dice_loss(const at::Tensor& log_chances, const at::Tensor& truth) {
  const at::Tensor chances = log_chances.exp().mul(truth.sum(1, true));
  const at::Tensor overlap = chances.mul(truth).sum(0);
  // Adding 1 scores a class that is rightly absent as perfect.
  const at::Tensor dice = overlap.mul(2).add(1).div(chances.sum(0).add(truth.sum(0)).add(1));
  return (truth.size(1) == 2 ? dice.select(0, 1) : dice.mean()).neg().add(1);
}

// Its sums: for each class, its pixels that were found, that there are, and that were predicted.
class Overlap final : public SummingMetric {
 public:
  explicit Overlap(std::vector<std::string> classes) : classes_(std::move(classes)) {}

  void update(const Outputs& outputs, const Batch& batch) override {
    const at::Tensor labels = batch.targets.flatten();
    const at::Tensor truth = one_hot(labels, outputs.size(1));
    const at::Tensor guess =
        one_hot(as_rows(outputs).argmax(1).masked_fill(labels.lt(0), -1), outputs.size(1));
    add(at::stack({truth.logical_and(guess).sum(0), truth.sum(0), guess.sum(0)}));
  }

  // A class that is neither present nor predicted has no score, and counts in no mean.
  Metrics compute() const override {
    const at::Tensor counts = read().to(at::kDouble);
    const at::Tensor shared = counts[0];
    const at::Tensor both = counts[1].add(counts[2]);
    const at::Tensor iou = shared.div(both.sub(shared));
    const at::Tensor dice = shared.mul(2).div(both);
    Metrics metrics{{"miou", iou.nanmean().item<double>()},
                    {"dice", (is_binary() ? dice[1] : dice.nanmean()).item<double>()},
                    {"pixel_accuracy", shared.sum().div(counts[1].sum()).item<double>()}};
    for (int64_t at = 0; at < std::ssize(classes_); ++at) {
      metrics["iou/" + classes_[at]] = iou[at].item<double>();
    }
    return metrics;
  }

  std::string score_name() const override { return is_binary() ? "dice" : "miou"; }

 private:
  bool is_binary() const { return classes_.size() == 2; }

  std::vector<std::string> classes_;
};

}  // namespace

Task segmentation(const std::vector<std::string>& classes, const LossOptions& options, int window) {
  const auto loss = [options, weights = ClassWeights(options.class_weights)](
                        const at::Tensor& outputs, const Batch& batch) {
    const at::Tensor log_chances = at_least_fp32(as_rows(outputs)).log_softmax(1);
    const at::Tensor truth = one_hot(batch.targets, outputs.size(1)).to(log_chances.scalar_type());
    at::Tensor total = cross_entropy(log_chances, truth, weights.beside(log_chances), options)
                           .mul(options.cross_entropy);
    return options.dice > 0 ? total.add(dice_loss(log_chances, truth), options.dice) : total;
  };
  return {.loss = loss,
          .metric = std::make_shared<Overlap>(classes),
          .infer = [window](const Model& model, const Batch& batch) -> Outputs {
            const at::Tensor& images = batch.inputs;
            const bool fits = std::max(images.size(2), images.size(3)) <= window;
            if (fits || !batch.more_inputs.empty()) return model.forward(batch);
            return segment_in_windows(model, images, window);
          }};
}

}  // namespace ferry
