#include <ferry/comparison/output.h>

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include <ferry/base/escape.h>
#include <ferry/base/text.h>
#include <ferry/comparison/statistics.h>
#include <ferry/report/chart.h>
#include <ferry/report/html.h>
#include <ferry/report/prediction_table.h>
#include <ferry/report/sections_page.h>

namespace ferry {
namespace {
// The first row holds the headings.
using Grid = std::vector<std::vector<std::string>>;

// The pages have this many colours.
constexpr size_t kMostCurves = 5;

std::string rounded(double value) {
  return std::isfinite(value) ? fmt::format("{:.4g}", value) : "";
}

double last_figure(const RunRecord& run, const std::string& name) {
  return run.history.empty() ? NAN : report::figure_of(run.history.back(), name);
}

double seconds_of(const RunRecord& run) {
  double seconds = 0;
  for (const Metrics& epoch : run.history)
    seconds +=
        report::figure_of(epoch, "seconds") + std::fmax(report::figure_of(epoch, "val_seconds"), 0);
  return seconds;
}

Grid grid_of_settings(const Comparison& comparison) {
  Grid grid{{"rank"}};
  grid[0].insert(grid[0].end(), comparison.keys.begin(), comparison.keys.end());
  grid[0].insert(grid[0].end(), {comparison.score.name, "std", "runs"});
  for (const Comparison::Setting& setting : comparison.settings) {
    std::map<RunRecord::Status, int> counts;
    for (const size_t member : setting.members) ++counts[comparison.runs[member].status];
    std::vector<std::string> runs;
    runs.reserve(counts.size());
    for (const auto& [status, count] : counts)
      runs.push_back(fmt::format("{} {}", count, name_of(status)));
    std::vector<std::string> row{setting.is_complete() ? std::to_string(grid.size()) : ""};
    row.insert(row.end(), setting.values.begin(), setting.values.end());
    row.insert(row.end(), {rounded(mean_of(setting.scores)),
                           rounded(std::sqrt(variance_of(setting.scores))), join(runs)});
    grid.push_back(row);
  }
  return grid;
}

Grid grid_of_runs(const Comparison& comparison) {
  Grid grid{{"run", "setting", "seed", "fold", "epochs", comparison.score.name, "status"}};
  for (const Comparison::Setting& setting : comparison.settings) {
    for (const size_t member : setting.members) {
      const RunRecord& run = comparison.runs[member];
      grid.push_back({run.name, comparison.label_of(setting), run.setting("seed"),
                      run.setting("data.folds", "0") == "0" ? "" : run.setting("data.fold"),
                      std::to_string(run.history.size()),
                      rounded(last_figure(run, comparison.score.name)),
                      name_of(run.status) + (run.error.empty() ? "" : ": " + run.error)});
    }
  }
  return grid;
}

std::string html_of(const Grid& grid) {
  std::string html = R"(<div class="wide"><table class="plain"><thead>)";
  for (const auto& row : grid) {
    const bool is_header = &row == grid.data();
    html += "<tr>";
    for (const std::string& cell : row)
      html +=
          fmt::format("<{0}><bdi>{1}</bdi></{0}>", is_header ? "th" : "td", report::escape(cell));
    html += is_header ? "</tr></thead><tbody>" : "</tr>";
  }
  return html + "</tbody></table></div>";
}

std::string mean_curves(const Comparison& comparison, const std::string& figure) {
  report::Chart chart{.title = figure, .from_zero = figure.ends_with("loss")};
  std::vector<Metrics> means;
  for (size_t rank = 0; rank < std::min(comparison.settings.size(), kMostCurves); ++rank) {
    const Comparison::Setting& setting = comparison.settings[rank];
    chart.curves.push_back({std::to_string(rank), comparison.label_of(setting)});
    for (size_t epoch = 0;; ++epoch) {
      std::vector<double> values;
      for (const size_t member : setting.members) {
        const std::vector<Metrics>& history = comparison.runs[member].history;
        if (epoch < history.size()) values.push_back(report::figure_of(history[epoch], figure));
      }
      if (values.empty()) break;
      means.resize(std::max(means.size(), epoch + 1));
      means[epoch][chart.curves.back().metric] = mean_of(values);
    }
  }
  return report::draw(chart, means);
}

std::vector<std::string> warnings_of(const Comparison& comparison) {
  std::map<std::string, std::set<std::string>> splits;
  for (const RunRecord& run : comparison.runs) {
    const std::string split = run.setting("dataset.names_and_labels");
    if (!split.empty()) splits[run.setting("data.fold", "0")].insert(split);
  }
  if (std::ranges::all_of(splits, [](const auto& fold) { return fold.second.size() == 1; }))
    return {};
  return {
      "These runs do not all have the same samples and split, so part of their spread comes from "
      "that. data.split_seed keeps the split when the seed changes."};
}

}  // namespace

std::string as_text(const Comparison& comparison) {
  const Grid grid = grid_of_settings(comparison);
  std::vector<size_t> widths(grid[0].size());
  for (const auto& row : grid) {
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], printable(row[column]).size());
  }
  std::string text;
  for (const auto& row : grid) {
    for (size_t column = 0; column + 1 < row.size(); ++column)
      text += fmt::format("{:<{}}  ", printable(row[column]), widths[column]);
    text += row.back() + '\n';
  }
  for (const std::string& warning : warnings_of(comparison)) text += warning + '\n';
  return text + comparison.verdict() + '\n';
}

std::string as_csv(const Comparison& comparison) {
  using Table = report::PredictionTable;
  const auto number = [](double value) { return std::isfinite(value) ? Table::number(value) : ""; };
  // A negative number is no formula.
  const auto value = [](const std::string& text) {
    return text.find_first_not_of("0123456789.e-") == text.npos ? text : Table::text(text);
  };
  std::set<std::string> figures;
  for (const RunRecord& run : comparison.runs) {
    for (const auto& [name, figure] : run.history.empty() ? Metrics() : run.history.back()) {
      if (name == "train_loss" ||
          (name.starts_with("val_") && name != "val_seconds" && name.find('/') == name.npos))
        figures.insert(name);
    }
  }
  figures.insert(comparison.score.name);
  std::vector<std::string> header{"\uFEFFrun", "status"};
  for (const std::string& key : comparison.keys) header.push_back(Table::text(key));
  header.insert(header.end(), {"seed", "fold", "epochs", "seconds"});
  for (const std::string& name : figures) header.push_back(Table::text(name));
  header.insert(header.end(), {"rank", "mean", "std", "error"});
  std::string csv = join(header, ",") + "\r\n";
  int rank = 0;
  for (const Comparison::Setting& setting : comparison.settings) {
    ++rank;
    for (const size_t member : setting.members) {
      const RunRecord& run = comparison.runs[member];
      std::vector<std::string> row{Table::text(run.name), name_of(run.status)};
      std::ranges::transform(setting.values, std::back_inserter(row), value);
      row.insert(row.end(),
                 {value(run.setting("seed")),
                  run.setting("data.folds", "0") == "0" ? "" : value(run.setting("data.fold")),
                  std::to_string(run.history.size()), number(seconds_of(run))});
      for (const std::string& name : figures) row.push_back(number(last_figure(run, name)));
      row.insert(row.end(),
                 {setting.is_complete() ? std::to_string(rank) : "",
                  number(mean_of(setting.scores)), number(std::sqrt(variance_of(setting.scores))),
                  run.error.empty() ? "" : Table::text(run.error)});
      csv += join(row, ",") + "\r\n";
    }
  }
  return csv;
}

std::string as_page(const Comparison& comparison, const std::string& title) {
  std::string charts = mean_curves(comparison, comparison.score.name);
  for (const char* figure : {"val_loss", "train_loss"})
    charts += figure == comparison.score.name ? "" : mean_curves(comparison, figure);
  const std::string which = comparison.settings.size() > kMostCurves
                                ? "each of the best five settings."
                                : "each setting.";
  return report::sections_page(
      title, warnings_of(comparison),
      {{"settings", "Settings",
        comparison.verdict() + " The scores are the last epoch's: their mean and standard "
                               "deviation over seeds and folds.",
        html_of(grid_of_settings(comparison))},
       {"curves", "Curves", "The mean over the runs of " + which,
        R"(<div class="charts">)" + charts + "</div>"},
       {"runs", "Runs", "Each is a run's folder, with its own report.html.",
        html_of(grid_of_runs(comparison))}},
      nullptr, {});
}

}  // namespace ferry
