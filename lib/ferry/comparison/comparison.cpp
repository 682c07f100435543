#include <ferry/comparison/comparison.h>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <set>

#include <ferry/base/encoding.h>
#include <ferry/base/error.h>
#include <ferry/base/text.h>
#include <ferry/comparison/statistics.h>
#include <ferry/report/chart.h>
#include <ferry/report/json.h>
#include <ferry/run/marker.h>
#include <ferry/run/resume_rules.h>

namespace ferry {
namespace {
using Setting = Comparison::Setting;

Better usual_direction(const std::string& name) {
  const std::string_view figure = split(name, '/').front();
  const auto ends_it = [&](const char* ending) { return figure.ends_with(ending); };
  return std::ranges::any_of(std::array{"loss", "mae", "rmse", "error", "seconds"}, ends_it)
             ? Better::lower
             : Better::higher;
}

Figure choose_score(const std::vector<RunRecord>& runs, const std::string& metric) {
  std::vector<std::string> wanted{metric, "val_" + metric};
  if (metric.empty()) {
    wanted.clear();
    for (const RunRecord& run : runs) {
      if (run.score) wanted.push_back(run.score->name);
    }
    // Runs of the first release do not name their score.
    wanted.insert(wanted.end(), {"val_accuracy", "val_miou", "val_loss", "train_loss"});
  }
  for (const std::string& name : wanted) {
    const auto lacks_it = [&](const RunRecord& run) {
      return !run.history.empty() && !run.history.back().contains(name);
    };
    if (std::ranges::any_of(runs, lacks_it)) continue;
    const auto stated = std::ranges::find_if(
        runs, [&](const RunRecord& run) { return run.score && run.score->name == name; });
    return stated != runs.end() ? *stated->score : Figure{name, usual_direction(name)};
  }
  throw InputError("not every run has the figure `" + metric + "`",
                   "choose one that is in each run's metrics.jsonl");
}

// What the config said stands for what Ferry chose, since that may vary with the fold.
std::string asked_value(const RunRecord& run, const std::string& key) {
  return key == "data.root" ? run.setting(key) : run.setting(kAskedPrefix + key, run.setting(key));
}

std::vector<std::string> differing_keys(const std::vector<RunRecord>& runs) {
  std::map<std::string, std::pair<std::set<std::string>, std::set<std::string>>> values;
  for (const RunRecord& run : runs) {
    for (const auto& [key, value] : run.settings) {
      if (key.starts_with(kAskedPrefix) || key.starts_with("dataset.") || key == "seed" ||
          key == "data.fold")
        continue;
      values[key].first.insert(value);
      values[key].second.insert(asked_value(run, key));
    }
  }
  std::vector<std::string> keys;
  for (const auto& [key, seen] : values) {
    if (seen.first.size() > 1 && seen.second.size() > 1) keys.push_back(key);
  }
  return keys;
}

struct Difference {
  double mean = 0;
  double variance = NAN;
  double degrees_of_freedom = 0;
  const char* method = "";
};

// Folds share most of their training samples, so their scores vary less than independent ones
// would. The term that makes up for it is that of Nadeau and Bengio (2003).
double variance_of_mean(const std::vector<double>& values, int folds) {
  return variance_of(values) *
         (1 / static_cast<double>(values.size()) + (folds > 1 ? 1.0 / (folds - 1) : 0));
}

int folds_among(const Comparison& comparison, const Setting& setting) {
  std::set<std::string> seen;
  for (const size_t member : setting.members)
    seen.insert(comparison.runs[member].setting("data.fold"));
  const std::string folds = comparison.runs[setting.members[0]].setting("data.folds");
  return seen.size() > 1 ? static_cast<int>(std::strtol(folds.c_str(), nullptr, 10)) : 0;
}

Difference difference_between(const Comparison& comparison, const Setting& best,
                              const Setting& next) {
  std::map<std::pair<std::string, std::string>, std::vector<double>> pairs;
  for (const Setting* setting : {&best, &next}) {
    for (size_t at = 0; at < setting->members.size(); ++at) {
      const RunRecord& run = comparison.runs[setting->members[at]];
      std::vector<double>& pair = pairs[{run.setting("seed"), run.setting("data.fold", "0")}];
      pair.push_back(setting == &best ? setting->scores[at] : -setting->scores[at]);
    }
  }
  const int folds = folds_among(comparison, best);
  const double count = static_cast<double>(best.scores.size());
  const double other_count = static_cast<double>(next.scores.size());
  const bool are_paired =
      count == other_count && pairs.size() == best.scores.size() &&
      std::ranges::all_of(pairs, [](const auto& pair) { return pair.second.size() == 2; });
  if (are_paired) {
    std::vector<double> differences;
    differences.reserve(pairs.size());
    for (const auto& [name, pair] : pairs) differences.push_back(pair[0] + pair[1]);
    return {mean_of(differences), variance_of_mean(differences, folds), count - 1,
            folds > 1 ? "paired t-test, corrected for folds" : "paired t-test"};
  }
  const double one = variance_of_mean(best.scores, folds);
  const double other = variance_of_mean(next.scores, folds_among(comparison, next));
  const double degrees =
      std::pow(one + other, 2) / (one * one / (count - 1) + other * other / (other_count - 1));
  return {mean_of(best.scores) - mean_of(next.scores), one + other, std::fmax(degrees, 1),
          "Welch's t-test"};
}

}  // namespace

const char* name_of(RunRecord::Status status) {
  constexpr std::array kNames{"finished", "unfinished", "pruned", "failed"};
  return kNames.at(static_cast<size_t>(status));
}

RunRecord read_run_record(const std::filesystem::path& folder) {
  std::error_code ignored;
  const std::filesystem::path file = folder / "summary.json";
  const std::optional<FlatSettings> settings =
      std::filesystem::exists(file, ignored) ? read_marker(Directory(folder)) : std::nullopt;
  if (!settings)
    throw InputError(folder.string() + " is not a run's folder",
                     "name folders that `train` or `ferry sweep` wrote");
  RunRecord run{
      .name = folder, .settings = *settings, .history = report::read_history(Directory(folder))};
  try {
    const auto summary = nlohmann::json::parse(decode_text(read_file(file), file));
    if (summary.value("status", "finished") == "finished" && !run.history.empty()) {
      run.status =
          summary.contains("pruned") ? RunRecord::Status::pruned : RunRecord::Status::finished;
    }
    if (summary.contains("best_metric")) {
      run.score = Figure{summary["best_metric"],
                         summary.at("better") == "lower" ? Better::lower : Better::higher};
    }
  } catch (const nlohmann::json::exception&) {
    throw InputError(file.string() + " is damaged",
                     "have it written again by training with --resume");
  }
  return run;
}

Comparison::Comparison(std::vector<RunRecord> given, const std::string& metric)
    : runs(std::move(given)), score(choose_score(runs, metric)), keys(differing_keys(runs)) {
  std::map<std::vector<std::string>, size_t> places;
  for (size_t at = 0; at < runs.size(); ++at) {
    std::vector<std::string> values;
    values.reserve(keys.size());
    for (const std::string& key : keys) values.push_back(asked_value(runs[at], key));
    const auto [place, is_new] = places.emplace(values, settings.size());
    if (is_new) settings.push_back({values});
    Setting& setting = settings[place->second];
    setting.members.push_back(at);
    if (runs[at].status != RunRecord::Status::finished) continue;
    const double value = report::figure_of(runs[at].history.back(), score.name);
    if (std::isfinite(value)) setting.scores.push_back(value);
  }
  std::ranges::stable_sort(settings, {}, [&](const Setting& setting) {
    const double mean = mean_of(setting.scores);
    return std::pair(!setting.is_complete(),
                     std::fmin(score.better == Better::higher ? -mean : mean, HUGE_VAL));
  });
}

std::string Comparison::label_of(const Setting& setting) const {
  std::vector<std::string> parts;
  parts.reserve(keys.size());
  for (size_t at = 0; at < keys.size(); ++at) parts.push_back(keys[at] + "=" + setting.values[at]);
  return parts.empty() ? "all runs" : join(parts);
}

std::string Comparison::verdict() const {
  if (!settings[0].is_complete()) return "No setting has finished all its runs.";
  if (settings.size() == 1) return "The runs differ in nothing but their seeds and folds.";
  const std::string best = "The best is " + label_of(settings[0]) + ".";
  if (!settings[1].is_complete()) return best + " No other setting has finished all its runs.";
  const Difference difference = difference_between(*this, settings[0], settings[1]);
  const double lead = std::abs(difference.mean);
  if (std::isnan(difference.variance)) {
    return fmt::format(
        "{} It leads the next by {:.4g}, but one run cannot tell that from chance: repeat both "
        "with more seeds or folds.",
        best, lead);
  }
  const double reach =
      standard_errors_for_95(difference.degrees_of_freedom) * std::sqrt(difference.variance);
  return fmt::format(
      "{} It is {} ahead of the next: by {:.4g}, with a 95% confidence interval of {:.4g} to "
      "{:.4g} ({}).",
      best, lead > reach ? "clearly" : "not clearly", lead, lead - reach, lead + reach,
      difference.method);
}

}  // namespace ferry
