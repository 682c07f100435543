// task: regression. Each image has one or more numbers, and some may be unknown.
//
// The model learns them standardised. Every figure but the loss is in the targets' own units.
#include <ATen/core/Reduction.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/huber_loss.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include <ferry/augment/suggestion.h>
#include <ferry/base/log.h>
#include <ferry/report/sections.h>
#include <ferry/tasks/ranking.h>
#include <ferry/tasks/task_type.h>
#include <ferry/train/task_parts.h>

namespace ferry {
namespace {

constexpr int64_t kMostScatterPlots = 6;

struct RegressionOptions {
  // In standard deviations.
  double huber_delta = 1;
  // Of each target in the training split. Left empty, as they are for a registered loss, they are 0
  // and 1.
  std::vector<double> mean;
  std::vector<double> std;
};

const RegressionOptions& regression_options(const TaskOptions& options) {
  return std::any_cast<const RegressionOptions&>(options.own);
}

// Converts between the targets' units and the model's.
class Standardiser {
 public:
  explicit Standardiser(const TaskSetup& setup)
      : mean_(regression_options(setup.options).mean),
        std_(regression_options(setup.options).std) {}

  at::Tensor to_model(const at::Tensor& values) const {
    return mean_.beside(values).defined()
               ? values.sub(mean_.beside(values)).div(std_.beside(values))
               : values;
  }

  at::Tensor to_units(const at::Tensor& outputs) const {
    const at::Tensor scores = at_least_fp32(outputs);
    return mean_.beside(scores).defined()
               ? scores.mul(std_.beside(scores)).add(mean_.beside(scores))
               : scores;
  }

  // A row holds each prediction, and then each target.
  at::Tensor operator()(const Outputs& outputs, const Batch& batch) const {
    return at::cat({to_units(outputs).to(at::kFloat), batch.targets}, 1);
  }

 private:
  DeviceVector mean_;
  DeviceVector std_;
};

// Returns a row for each target, with its MAE, RMSE and R² over the images for which it is known.
report::Table score_targets(const at::Tensor& predictions_and_targets,
                            const std::vector<std::string>& names) {
  report::Table table{.subject = "target",
                      .total = predictions_and_targets.size(0),
                      .columns = {{"MAE", false}, {"RMSE", false}, {"R2", false}}};
  const std::vector<at::Tensor> halves = predictions_and_targets.to(at::kDouble).chunk(2, 1);
  for (int64_t at = 0; at < std::ssize(names); ++at) {
    const at::Tensor is_known = halves[1].select(1, at).isnan().logical_not();
    const at::Tensor targets = halves[1].select(1, at).masked_select(is_known);
    const at::Tensor errors = halves[0].select(1, at).masked_select(is_known).sub(targets);
    const auto squared_error = errors.square().mean().item<double>();
    const auto variance = targets.sub(targets.mean()).square().mean().item<double>();
    // For a constant target, scikit-learn gives 1 if it is met exactly, and otherwise 0.
    const double r2 = variance > 0 ? 1 - squared_error / variance : squared_error == 0 ? 1 : 0;
    table.rows.push_back({names[at],
                          targets.size(0),
                          {errors.abs().mean().item<double>(), std::sqrt(squared_error),
                           targets.size(0) < 2 ? NAN : r2}});
  }
  return table;
}

class RegressionMetric final : public RowMetric {
 public:
  explicit RegressionMetric(const TaskSetup& setup) : names_(setup.names), standardiser_(setup) {}

  Metrics compute() const override {
    const report::Table table = score_targets(read_rows(), names_);
    const std::vector<Figure> overall = overall_figures();
    Metrics metrics;
    for (size_t column = 0; column < overall.size(); ++column) {
      std::vector<double> values;
      bool has_failed = false;
      for (const report::Table::Row& row : table.rows) {
        values.push_back(row.values[column]);
        has_failed |= row.count > 0 && std::isnan(row.values[0]);
        if (names_.size() > 1) metrics[overall[column].name + "/" + row.name] = values.back();
      }
      metrics[overall[column].name] = has_failed ? NAN : mean_of_known(values);
    }
    return metrics;
  }

  std::string score_name() const override { return "mae"; }
  bool higher_is_better() const override { return false; }

  std::vector<Figure> figures() const override {
    std::vector<Figure> all = overall_figures();
    if (names_.size() == 1) return all;
    for (const Figure& figure : overall_figures()) {
      for (const std::string& name : names_)
        all.push_back({figure.name + "/" + name, figure.better});
    }
    return all;
  }

 private:
  // In the order of the table's columns.
  static std::vector<Figure> overall_figures() {
    return {{"mae", Better::lower, false, "MAE"},
            {"rmse", Better::lower, false, "RMSE"},
            {"r2", Better::higher, false, "R²"}};
  }

  at::Tensor rows_of(const Outputs& outputs, const Batch& batch) const override {
    return standardiser_(outputs, batch);
  }

  std::vector<std::string> names_;
  Standardiser standardiser_;
};

// Returns the mean and the standard deviation, to the digits that a float has.
std::pair<double, double> measure_target(const at::Tensor& column, const std::string& name) {
  const at::Tensor known = column.masked_select(column.isnan().logical_not()).to(at::kDouble);
  const auto mean = known.mean().item<double>();
  const double deviation = std::sqrt(known.sub(mean).square().mean().item<double>());
  if (!std::isfinite(deviation) || deviation == 0) {
    throw InputError(
        "the target `" + name + "` does not have two different finite values in the training data",
        "check data.label_columns");
  }
  if (deviation < 1e-5 * std::abs(mean)) {
    log::warn(
        fmt::format("targets keep about 7 digits, and `{}` varies only in the last of them; "
                    "subtract {:.7g} from it",
                    name, mean));
  }
  return {std::stod(fmt::format("{:.7g}", mean)), std::stod(fmt::format("{:.7g}", deviation))};
}

// They are in the model's units, so that no target outweighs the others.
at::Tensor errors_by_target(const TaskSetup& setup, const at::Tensor& rows) {
  const Standardiser standardiser(setup);
  const std::vector<at::Tensor> halves = rows.chunk(2, -1);
  return standardiser.to_model(halves[0])
      .sub(standardiser.to_model(halves[1]))
      .abs()
      .masked_fill(halves[1].isnan(), 0);
}

class RegressionType final : public TaskType {
 public:
  RegressionType()
      : TaskType({.target = TargetKind::numbers, .loss_names = {"l1", "mse", "huber"}}) {}

  void declare(Keys& keys, TaskOptions& options) const override {
    if (std::any_cast<RegressionOptions>(&options.own) == nullptr)
      options.own = RegressionOptions();
    auto& own = std::any_cast<RegressionOptions&>(options.own);
    if (options.has_registered_loss) return;
    keys.about("Regression: the Huber loss's delta, in standard deviations.")
        .add("huber_delta", own.huber_delta, Range::above(0));
    if (own.huber_delta != RegressionOptions().huber_delta && options.loss_choice.name != "huber") {
      keys.reject("huber_delta", "is only for the Huber loss", "set loss.name=huber");
    }
    keys.with(detail::kFromData)
        .about("Regression: each target's mean. Ferry measures it.")
        .add("target_mean", own.mean);
    keys.with(detail::kFromData)
        .about("Regression: each target's standard deviation. Ferry measures it.")
        .add("target_std", own.std, Range::above(0));
  }

  void suggest(AugmentOptions& augment) const override { suggest_for_measurements(augment); }

  void resolve(TaskOptions& options, const TrainingTargets& targets) const override {
    if (options.has_registered_loss) return;
    auto& own = std::any_cast<RegressionOptions&>(options.own);
    if (own.mean.empty() || own.std.empty()) {
      RegressionOptions measured;
      const at::Tensor values = targets.values();
      for (int64_t at = 0; at < values.size(1); ++at) {
        const auto [mean, deviation] = measure_target(values.select(1, at), targets.names[at]);
        measured.mean.push_back(mean);
        measured.std.push_back(deviation);
      }
      if (own.mean.empty()) own.mean = measured.mean;
      if (own.std.empty()) own.std = measured.std;
    }
    if (own.mean.size() == targets.names.size() && own.std.size() == targets.names.size()) return;
    throw InputError(
        c10::str("`loss.target_mean` and `loss.target_std` need one value for each of the ",
                 targets.names.size(), " targets"),
        "set them to [], and they are measured");
  }

  Task make(const TaskSetup& setup) const override {
    const auto distance = [standardiser = Standardiser(setup),
                           name = setup.options.loss_choice.name,
                           delta = regression_options(setup.options).huber_delta](
                              const at::Tensor& scores, const at::Tensor& values) {
      const at::Tensor targets = standardiser.to_model(values);
      if (name == "huber") return at::huber_loss(scores, targets, at::Reduction::None, delta);
      return name == "mse" ? scores.sub(targets).square() : scores.sub(targets).abs();
    };
    return {mean_where_known(distance), std::make_shared<RegressionMetric>(setup)};
  }

  std::unique_ptr<Observer> observe(const TaskSetup& setup, Task& /*task*/,
                                    const Samples& samples) const override {
    return observe_rows(samples, Standardiser(setup));
  }

  report::Findings examine(const TaskSetup& setup, const Notes& notes) const override {
    const SampleRows seen(notes);
    const auto rows = seen.rows.accessor<float, 2>();
    const int64_t count = std::ssize(setup.names);
    std::vector<report::Scatter> plots;
    for (int64_t at = 0; at < std::min(count, kMostScatterPlots); ++at) {
      auto& points = plots.emplace_back(report::Scatter{setup.names[at]}).points;
      for (int64_t row = 0; row < rows.size(0); ++row)
        points.emplace_back(rows[row][count + at], rows[row][at]);
    }
    const report::Table table = score_targets(seen.rows, setup.names);
    return {.table = table,
            .sections = {report::scatter_section(plots),
                         report::table_section(
                             "Targets", "MAE and RMSE are in each target's own unit.", table),
                         worst_section(setup, seen, "the samples with the largest error.")}};
  }

  at::Tensor errors(const TaskSetup& setup, const at::Tensor& rows) const override {
    return errors_by_target(setup, rows).amax(1);
  }

  std::vector<report::Example::Caption> captions(const TaskSetup& setup,
                                                 const at::Tensor& row) const override {
    const auto at = errors_by_target(setup, row).argmax().item<int64_t>();
    const auto shown = [&](int64_t column) {
      return fmt::format("{:.4g}", row[column].item<float>());
    };
    return {{setup.names[at], shown(std::ssize(setup.names) + at)},
            {setup.names[at], shown(at), true}};
  }

  // Each fold has standardised the targets in its own way.
  at::Tensor average(const std::vector<TaskSetup>& setups,
                     const at::Tensor& stacked) const override {
    at::Tensor sum = stacked.new_zeros({});
    for (int64_t at = 0; at < stacked.size(0); ++at)
      sum = sum.add(Standardiser(setups[at]).to_units(stacked[at]));
    return Standardiser(setups[0]).to_model(sum.div(stacked.size(0)));
  }

  std::vector<std::string> columns(const TaskSetup& setup) const override {
    return headings({}, "predicted_", setup.names);
  }

  at::Tensor predict(const TaskSetup& setup, const Outputs& outputs) const override {
    return Standardiser(setup).to_units(outputs);
  }

  detail::GraphOutput graph_output(const TaskSetup& setup) const override {
    return {"values", std::bind_front(&Standardiser::to_units, Standardiser(setup))};
  }
};

}  // namespace

std::shared_ptr<const TaskType> make_regression_type() {
  return std::make_shared<RegressionType>();
}

}  // namespace ferry
