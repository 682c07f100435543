#include <ferry/evaluate/intervals.h>

#include <ATen/ops/tensor.h>

#include <cmath>
#include <numeric>

#include <ferry/base/random.h>
#include <ferry/comparison/statistics.h>
#include <ferry/data/groups.h>
#include <ferry/tensor/batch_tensors.h>

namespace ferry {
namespace {

// The metric is computed once for each block, and some metrics sort every score.
constexpr int64_t kMostBlocks = 200;
constexpr int64_t kFewestBlocks = 20;
constexpr int64_t kScoresInAllBlocks = 20'000'000;

// This is Wilson's interval, for the number of independent samples that would give this variance.
// Unlike a symmetric one, it stays between 0 and 1, and has a width even at 100%.
std::pair<double, double> interval_of_fraction(double value, double variance, double errors,
                                               double units) {
  const double spread = value * (1 - value);
  const double weight = errors * errors / (variance > 0 && spread > 0 ? spread / variance : units);
  const double centre = (value + weight / 2) / (1 + weight);
  const double reach = std::sqrt(weight * (spread + weight / 4)) / (1 + weight);
  return {std::max(centre - reach, 0.0), std::min(centre + reach, 1.0)};
}

}  // namespace

IntervalCollector::IntervalCollector(const Samples& samples, int outputs, MakeMetric make_metric,
                                     Collector* observer)
    : last_(samples.last),
      make_metric_(std::move(make_metric)),
      observer_(observer),
      blocks_(samples.dataset.size()) {
  const std::shared_ptr<Metric> metric = make_metric_();
  can_merge_ = metric && metric->state();
  const std::vector<std::string> groups = groups_of(samples.dataset);
  has_groups_ = !groups.empty();
  std::map<std::string_view, uint32_t> numbers;
  for (size_t at = 0; at < blocks_.size(); ++at)
    blocks_[at] = has_groups_ ? numbers.emplace(groups[at], numbers.size()).first->second : at;
  units_ = has_groups_ ? std::ssize(numbers) : std::ssize(blocks_);
  std::vector<uint32_t> places(units_);
  std::iota(places.begin(), places.end(), 0);
  KeyedRandom{0}.shuffle(std::span(places));
  const int64_t count = std::clamp(kScoresInAllBlocks / std::ssize(blocks_) / std::max(outputs, 1),
                                   kFewestBlocks, kMostBlocks);
  for (uint32_t& block : blocks_) block = places[block] % count;
}

void IntervalCollector::reset() {
  metrics_.clear();
  if (observer_ != nullptr) observer_->reset();
}

at::Tensor IntervalCollector::digest(const Outputs& outputs, const Batch& batch) {
  std::map<uint32_t, std::vector<int64_t>> rows;
  for (int64_t row = 0; can_merge_ && row < std::ssize(last_); ++row)
    rows[blocks_[last_[row]]].push_back(row);
  for (const auto& [block, own] : rows) {
    const auto pick = [&, indices = at::tensor(own)](const at::Tensor& all) {
      const bool has_rows = all.defined() && all.dim() > 0 && all.size(0) == std::ssize(last_);
      return has_rows && rows.size() > 1 ? all.index_select(0, indices.to(all.device())) : all;
    };
    Outputs part = pick(outputs);
    std::ranges::transform(outputs.more, std::back_inserter(part.more), pick);
    std::shared_ptr<Metric>& metric = metrics_[block];
    if (!metric) (metric = make_metric_())->reset();
    metric->update(part, with_each_tensor(batch, pick));
  }
  return observer_ != nullptr ? observer_->digest(outputs, batch) : at::Tensor();
}

void IntervalCollector::keep(const at::Tensor& digested, const Batch& batch) {
  observer_->keep(digested, batch);
}

report::Intervals IntervalCollector::intervals(const Metrics& metrics) const {
  report::Intervals result{.unit = has_groups_ ? "groups" : "samples", .count = units_};
  if (metrics_.size() < 2) return result;
  std::vector<std::vector<at::Tensor>> states;
  states.reserve(metrics_.size());
  for (const auto& [block, metric] : metrics_)
    states.push_back(metric->state().value_or(std::vector<at::Tensor>()));
  std::map<std::string, std::vector<double>> without_one;
  for (const auto& left_out : states) {
    const std::shared_ptr<Metric> rest = make_metric_();
    rest->reset();
    for (const auto& state : states) {
      if (&state != &left_out) rest->merge(state);
    }
    for (const auto& [name, value] : rest->compute()) without_one[name].push_back(value);
  }
  const auto blocks = static_cast<double>(states.size());
  const double errors = standard_errors_for_95(blocks - 1);
  for (const Figure& figure : make_metric_()->figures()) {
    const auto whole = metrics.find("val_" + figure.name);
    const double variance =
        variance_of(without_one[figure.name]) * (blocks - 1) * (blocks - 1) / blocks;
    if (!figure.better || whole == metrics.end() || !std::isfinite(variance + whole->second))
      continue;
    const double value = whole->second;
    const double reach = errors * std::sqrt(variance);
    result.ranges[whole->first] =
        figure.is_fraction
            ? interval_of_fraction(value, variance, errors, static_cast<double>(units_))
            : std::pair(value - reach, value + reach);
  }
  return result;
}

}  // namespace ferry
