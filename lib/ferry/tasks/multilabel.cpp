// task: multilabel. Each image has any number of tags, and some may be unknown.
#include <ATen/core/Reduction.h>
#include <ATen/ops/binary_cross_entropy_with_logits.h>
#include <ATen/ops/cat.h>

#include <algorithm>
#include <cmath>

#include <ferry/base/log.h>
#include <ferry/base/text.h>
#include <ferry/report/html.h>
#include <ferry/report/sections.h>
#include <ferry/tasks/ranking.h>
#include <ferry/tasks/task_type.h>
#include <ferry/train/task_parts.h>

namespace ferry {
namespace {

// The largest weight that `loss.balance` gives to a rare tag.
constexpr double kLargestTagWeight = 100;
constexpr size_t kMostCaptions = 3;

// A row holds the probability of each tag, and then its target.
at::Tensor probabilities_and_tags(const Outputs& outputs, const Batch& batch) {
  return at::cat({outputs.to(at::kFloat).sigmoid(), batch.targets}, 1);
}

// Weights that were never validated have no thresholds of their own.
std::vector<double> saved_thresholds(const TaskSetup& setup) {
  const Metrics fitted = setup.fitted.value_or(Metrics());
  std::vector<double> thresholds(setup.names.size());
  std::ranges::transform(setup.names, thresholds.begin(), [&](const std::string& name) {
    const auto found = fitted.find("val_threshold/" + name);
    return found == fitted.end() ? 0.5 : found->second;
  });
  return thresholds;
}

// Over the images for which the tag is known.
struct TagScore {
  Ranking ranking;
  double threshold = 0;
  double known = 0;
  double positives = 0;
  double predicted = 0;
  double found = 0;

  // As in scikit-learn, it is 0 for a tag that is neither present nor predicted.
  double f1() const { return known == 0 ? NAN : 2 * found / std::max(positives + predicted, 1.0); }
};

// In training each tag gets its best threshold. Saved weights keep theirs.
std::vector<TagScore> score_tags(const at::Tensor& probabilities_and_tags, const TaskSetup& setup) {
  const auto rows = probabilities_and_tags.accessor<float, 2>();
  const int64_t tags = std::ssize(setup.names);
  const std::vector<double> saved = saved_thresholds(setup);
  std::vector<TagScore> scores(tags);
  for (int64_t tag = 0; tag < tags; ++tag) {
    std::vector<float> positives;
    std::vector<float> negatives;
    for (int64_t row = 0; row < rows.size(0); ++row) {
      const float target = rows[row][tags + tag];
      if (!std::isnan(target)) (target >= 0.5F ? positives : negatives).push_back(rows[row][tag]);
    }
    TagScore& score = scores[tag];
    score.ranking = rank_scores(positives, negatives);
    score.threshold = setup.fitted ? saved[tag] : score.ranking.best_threshold;
    const auto count_predicted = [&](const std::vector<float>& probabilities) {
      return static_cast<double>(std::ranges::count_if(
          probabilities, [&](float value) { return value >= score.threshold; }));
    };
    score.known = static_cast<double>(positives.size() + negatives.size());
    score.positives = static_cast<double>(positives.size());
    score.found = count_predicted(positives);
    score.predicted = score.found + count_predicted(negatives);
  }
  return scores;
}

class TagMetric final : public RowMetric {
 public:
  explicit TagMetric(TaskSetup setup) : setup_(std::move(setup)) {}

  Metrics compute() const override {
    Metrics metrics;
    std::vector<double> precisions;
    std::vector<double> aucs;
    std::vector<double> f1s;
    TagScore all;
    const std::vector<TagScore> scores = score_tags(read_rows(), setup_);
    for (size_t tag = 0; tag < scores.size(); ++tag) {
      const TagScore& score = scores[tag];
      metrics["ap/" + setup_.names[tag]] = precisions.emplace_back(score.ranking.average_precision);
      metrics["threshold/" + setup_.names[tag]] = score.threshold;
      aucs.push_back(score.ranking.auc);
      f1s.push_back(score.f1());
      all.known += score.known;
      all.positives += score.positives;
      all.predicted += score.predicted;
      all.found += score.found;
    }
    metrics.insert({{"map", mean_of_known(precisions)},
                    {"auc", mean_of_known(aucs)},
                    {"macro_f1", mean_of_known(f1s)},
                    {"micro_f1", all.f1()}});
    return metrics;
  }

  std::string score_name() const override { return "map"; }

  std::vector<Figure> figures() const override {
    std::vector<Figure> all{{"map", Better::higher, true, "mAP"},
                            {"macro_f1", Better::higher, true, "macro F1"},
                            {"micro_f1", Better::higher, true, "micro F1"},
                            {"auc", Better::higher, true, "AUC"}};
    for (const std::string& name : setup_.names) {
      all.push_back({"ap/" + name, Better::higher, true});
      all.push_back({"threshold/" + name, std::nullopt});
    }
    return all;
  }

 private:
  at::Tensor rows_of(const Outputs& outputs, const Batch& batch) const override {
    return probabilities_and_tags(outputs, batch);
  }

  TaskSetup setup_;
};

// Takes one row of probabilities and targets, or several.
at::Tensor errors_by_tag(const at::Tensor& rows) {
  const std::vector<at::Tensor> halves = rows.chunk(2, -1);
  return halves[0].sub(halves[1]).abs().masked_fill(halves[1].isnan(), 0);
}

class MultilabelType final : public TaskType {
 public:
  MultilabelType()
      : TaskType({.target = TargetKind::tags,
                  .loss_keys = {"label_smoothing", "class_weights", "balance"},
                  .verb = "tagged"}) {}

  void resolve(TaskOptions& options, const TrainingTargets& targets) const override {
    const at::Tensor values = targets.values();
    if (values.lt(0).logical_or(values.gt(1)).any().item<bool>()) {
      throw InputError("a tag's target is not between 0 and 1", "give 1, 0, or NaN for unknown");
    }
    const at::Tensor positives = values.ge(0.5).sum(0);
    const at::Tensor negatives = values.lt(0.5).sum(0);
    std::vector<std::string> one_sided;
    for (int64_t tag = 0; tag < values.size(1); ++tag) {
      const auto with = positives[tag].item<double>();
      const auto without = negatives[tag].item<double>();
      if (with == 0 || without == 0) one_sided.push_back(targets.names[tag]);
      if (!options.balance) continue;
      options.loss.class_weights.push_back(
          std::clamp(without / std::max(with, 1.0), 1 / kLargestTagWeight, kLargestTagWeight));
    }
    if (one_sided.size() == targets.names.size()) {
      throw InputError("no tag is marked present in some training samples and absent in others",
                       "an empty cell means unknown, so write 0 where a tag is absent");
    }
    if (one_sided.empty()) return;
    log::warn(
        "these tags cannot be learnt, since no training sample is marked with them, or none "
        "without: " +
        join(one_sided));
  }

  Task make(const TaskSetup& setup) const override {
    const DeviceVector weights(setup.options.loss.class_weights);
    const double smoothing = setup.options.loss.label_smoothing;
    const auto cross_entropy = [weights, smoothing](const at::Tensor& scores,
                                                    const at::Tensor& targets) {
      const at::Tensor smoothed =
          smoothing > 0 ? targets.mul(1 - smoothing).add(smoothing / 2) : targets;
      return at::binary_cross_entropy_with_logits(scores, smoothed, {}, weights.beside(scores),
                                                  at::Reduction::None);
    };
    return {mean_where_known(cross_entropy), std::make_shared<TagMetric>(setup)};
  }

  std::unique_ptr<Observer> observe(const TaskSetup& /*setup*/, Task& /*task*/,
                                    const Samples& samples) const override {
    return observe_rows(samples, probabilities_and_tags);
  }

  report::Findings examine(const TaskSetup& setup, const Notes& notes) const override {
    const SampleRows seen(notes);
    report::Table table{
        .subject = "tag",
        .total = seen.rows.size(0),
        .columns = {{"AP"}, {"AUC"}, {"F1"}, {"recall"}, {"precision"}, {"threshold", false}}};
    for (const TagScore& score : score_tags(seen.rows, setup)) {
      table.rows.push_back(
          {setup.names[table.rows.size()],
           std::llround(score.positives),
           {score.ranking.average_precision, score.ranking.auc, score.f1(),
            score.found / score.positives, score.found / score.predicted, score.threshold}});
    }
    return {.table = table,
            .sections = {report::table_section(
                             "Tags",
                             "each threshold is the one that gives its tag the highest F1 on the "
                             "validation samples, so new samples will score a little lower.",
                             table),
                         worst_section(
                             setup, seen,
                             "the samples with the most confident mistakes: a tag that was missed, "
                             "or one that was wrongly predicted.")}};
  }

  at::Tensor errors(const TaskSetup& /*setup*/, const at::Tensor& rows) const override {
    return errors_by_tag(rows).amax(1);
  }

  // Each caption is a tag that was missed, or one that was wrongly predicted.
  std::vector<report::Example::Caption> captions(const TaskSetup& setup,
                                                 const at::Tensor& row) const override {
    const at::Tensor errors = errors_by_tag(row);
    std::vector<report::Example::Caption> all;
    for (const int64_t tag : worst_of(errors)) {
      if (all.size() == kMostCaptions || (!all.empty() && errors[tag].item<float>() < 0.5F)) break;
      all.push_back({setup.names[tag], report::percent(row[tag].item<double>()),
                     row[errors.size(0) + tag].item<float>() < 0.5F});
    }
    return all;
  }

  at::Tensor average(const std::vector<TaskSetup>& /*setups*/,
                     const at::Tensor& stacked) const override {
    return stacked.sigmoid().mean(0).logit(1e-7);
  }

  std::vector<std::string> columns(const TaskSetup& setup) const override {
    return headings({"prediction"}, "p_", setup.names);
  }

  at::Tensor predict(const TaskSetup& /*setup*/, const Outputs& outputs) const override {
    return outputs.to(at::kFloat).sigmoid();
  }

  std::vector<std::string> cells(const TaskSetup& setup,
                                 std::span<const float> row) const override {
    const std::vector<double> thresholds = saved_thresholds(setup);
    std::vector<std::string> tags;
    for (size_t tag = 0; tag < row.size(); ++tag) {
      if (row[tag] >= thresholds[tag]) tags.push_back(setup.names[tag]);
    }
    std::vector fields{report::PredictionTable::text(join(tags, "|"))};
    std::ranges::transform(row, std::back_inserter(fields), report::PredictionTable::fraction);
    return fields;
  }

  std::map<std::string, std::vector<double>> metadata(const TaskSetup& setup) const override {
    return {{"thresholds", saved_thresholds(setup)}};
  }
};

}  // namespace

std::shared_ptr<const TaskType> make_multilabel_type() {
  return std::make_shared<MultilabelType>();
}

}  // namespace ferry
