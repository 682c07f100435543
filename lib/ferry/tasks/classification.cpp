// task: classification. Each image has one class.
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>

#include <algorithm>
#include <cmath>

#include <ferry/ops/class_loss.h>
#include <ferry/report/html.h>
#include <ferry/report/sections.h>
#include <ferry/tasks/ranking.h>
#include <ferry/tasks/task_type.h>
#include <ferry/train/task_parts.h>

namespace ferry {
namespace {

// Among fewer classes, being in the top five says little.
constexpr int64_t kClassesForTop5 = 20;
// The AUC needs every sample's probability of every class in memory.
constexpr int64_t kMostClassesForAuc = 256;

// Returns the mean, over the classes that are present, of each one's AUC against all the others.
double mean_auc(const at::Tensor& probabilities_and_label) {
  const auto rows = probabilities_and_label.accessor<float, 2>();
  const int64_t classes = rows.size(1) - 1;
  std::vector<double> aucs(classes);
  for (int64_t label = 0; label < classes; ++label) {
    std::vector<float> positives;
    std::vector<float> negatives;
    for (int64_t row = 0; row < rows.size(0); ++row) {
      const float truth = rows[row][classes];
      if (truth >= 0)
        (truth == static_cast<float>(label) ? positives : negatives).push_back(rows[row][label]);
    }
    aucs[label] = rank_scores(std::move(positives), negatives).auc;
  }
  return mean_of_known(aucs);
}

// Its sums: the samples, and those in the top five; then for each class, its samples that were
// found, that there are, and that were predicted.
class Accuracy final : public RowMetric {
 public:
  // 0 if the number of classes is not known yet.
  explicit Accuracy(int64_t classes) : classes_(classes) {}

  Metrics compute() const override {
    const at::Tensor sums = read().to(at::kDouble);
    const at::Tensor counts = sums.slice(0, 2).view({3, -1});
    const at::Tensor found = counts[0];
    // As in scikit-learn, a class that is neither present nor predicted counts in no mean.
    Metrics metrics{
        {"accuracy", found.sum().div(sums[0]).item<double>()},
        {"balanced_accuracy", found.div(counts[1]).nanmean().item<double>()},
        {"macro_f1", found.mul(2).div(counts[1].add(counts[2])).nanmean().item<double>()}};
    if (found.size(0) >= kClassesForTop5)
      metrics["top5_accuracy"] = sums[1].div(sums[0]).item<double>();
    if (const at::Tensor rows = read_rows(); rows.defined()) metrics["auc"] = mean_auc(rows);
    return metrics;
  }

  std::string score_name() const override { return "accuracy"; }

  std::vector<Figure> figures() const override {
    std::vector<Figure> all{{"accuracy", Better::higher, true},
                            {"balanced_accuracy", Better::higher, true, "balanced accuracy"},
                            {"macro_f1", Better::higher, true, "macro F1"}};
    if (classes_ <= kMostClassesForAuc) all.push_back({"auc", Better::higher, true, "AUC"});
    if (classes_ == 0 || classes_ >= kClassesForTop5) {
      all.push_back({"top5_accuracy", Better::higher, true, "top-5 accuracy"});
    }
    return all;
  }

 private:
  at::Tensor sums_of(const Outputs& outputs, const Batch& batch) const override {
    const at::Tensor guesses = outputs.argmax(1);
    const at::Tensor labels = batch.targets.reshape({-1, 1});
    const at::Tensor classes = at::arange(outputs.size(1), guesses.options());
    const at::Tensor truth = labels.eq(classes);
    const at::Tensor guess = guesses.reshape({-1, 1}).eq(classes).logical_and(labels.ge(0));
    const at::Tensor samples = guesses.new_full({1}, guesses.numel());
    const at::Tensor in_top_five =
        outputs.size(1) < kClassesForTop5
            ? samples
            : std::get<1>(outputs.topk(5, 1)).eq(batch.targets.unsqueeze(1)).sum().reshape(1);
    return at::cat(
        {samples, in_top_five, truth.logical_and(guess).sum(0), truth.sum(0), guess.sum(0)});
  }

  at::Tensor rows_of(const Outputs& outputs, const Batch& batch) const override {
    if (outputs.dim() != 2 || outputs.size(1) > kMostClassesForAuc) return {};
    return at::cat({outputs.softmax(1, at::kFloat), batch.targets.reshape({-1, 1}).to(at::kFloat)},
                   1);
  }

  int64_t classes_;
};

class ClassificationType final : public TaskType {
 public:
  ClassificationType()
      : TaskType(
            {.loss_keys = {"label_smoothing", "class_weights", "balance"}, .verb = "classified"}) {}

  Task make(const TaskSetup& setup) const override {
    Task task = classification(setup.options.loss);
    task.metric = std::make_shared<Accuracy>(std::ssize(setup.names));
    return task;
  }

  // A row holds the label, the prediction, and the logarithm of the probability of each.
  std::unique_ptr<Observer> observe(const TaskSetup& /*setup*/, Task& /*task*/,
                                    const Samples& samples) const override {
    return observe_rows(samples, [](const Outputs& outputs, const Batch& batch) {
      const at::Tensor classes = at::cat({batch.targets.unsqueeze(1), outputs.argmax(1, true)}, 1);
      return at::cat(
          {classes.to(at::kFloat), outputs.log_softmax(1, at::kFloat).gather(1, classes)}, 1);
    });
  }

  report::Findings examine(const TaskSetup& setup, const Notes& notes) const override {
    const SampleRows seen(notes);
    const auto rows = seen.rows.accessor<float, 2>();
    report::Confusion confusion;
    for (int64_t row = 0; row < rows.size(0); ++row) {
      ++confusion[{std::llround(rows[row][0]), std::llround(rows[row][1])}];
    }
    report::Findings findings = report::confusion_findings(confusion, setup.names, false);
    findings.sections.push_back(
        worst_section(setup, seen, "the samples whose label got the least probability."));
    return findings;
  }

  at::Tensor errors(const TaskSetup& /*setup*/, const at::Tensor& rows) const override {
    return rows.select(1, 2).neg();
  }

  std::vector<report::Example::Caption> captions(const TaskSetup& setup,
                                                 const at::Tensor& row) const override {
    const auto values = row.accessor<float, 1>();
    const auto caption = [&](int column) {
      return report::Example::Caption{setup.names.at(std::llround(values[column])),
                                      report::percent(std::exp(values[column + 2])), column == 1};
    };
    if (values[0] == values[1]) return {caption(0)};
    return {caption(0), caption(1)};
  }

  at::Tensor average(const std::vector<TaskSetup>& /*setups*/,
                     const at::Tensor& stacked) const override {
    return average_probabilities(stacked);
  }

  std::vector<std::string> columns(const TaskSetup& setup) const override {
    return headings({"prediction", "probability"}, "p_", setup.names);
  }

  at::Tensor predict(const TaskSetup& /*setup*/, const Outputs& outputs) const override {
    return outputs.softmax(1, at::kFloat);
  }

  std::vector<std::string> cells(const TaskSetup& setup,
                                 std::span<const float> row) const override {
    using Table = report::PredictionTable;
    const auto best = std::ranges::max_element(row);
    std::vector fields{Table::text(setup.names.at(best - row.begin())), Table::fraction(*best)};
    std::ranges::transform(row, std::back_inserter(fields), Table::fraction);
    return fields;
  }
};

}  // namespace

std::shared_ptr<const TaskType> make_classification_type() {
  return std::make_shared<ClassificationType>();
}

Task classification(const LossOptions& options) {
  const auto with_targets = [smoothing = options.label_smoothing,
                             weights = DeviceVector(options.class_weights)](auto loss) {
    return [=](const Outputs& scores, const Batch& batch) {
      return loss(scores, {batch.targets, batch.mixed_targets, batch.mixed_share,
                           weights.beside(scores), smoothing});
    };
  };
  return {
      .loss = SummedLoss{.of_batch = with_targets(class_loss),
                         .sums = with_targets(class_loss_sums),
                         .of_sums = [](const at::Tensor& sums) { return sums[0].div(sums[1]); }},
      .metric = std::make_shared<Accuracy>(0)};
}

}  // namespace ferry
