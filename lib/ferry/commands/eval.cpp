#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include <ferry/base/escape.h>
#include <ferry/base/output.h>
#include <ferry/base/stop.h>
#include <ferry/base/text.h>
#include <ferry/commands/commands.h>
#include <ferry/commands/run_choice.h>
#include <ferry/report/json.h>
#include <ferry/run/display.h>
#include <ferry/run/records.h>

namespace ferry::cli {
namespace {

void print_table(const report::Table& table) {
  if (table.rows.empty()) return;
  const auto print_row = [&](const std::string& count, const auto& cell, const std::string& name) {
    std::string line = fmt::format("{:>13}", count);
    for (size_t column = 0; column < table.columns.size(); ++column) {
      const size_t width = std::max<size_t>(8, table.columns[column].name.size() + 1);
      line += fmt::format(" {:>{}}", cell(column), width);
    }
    print_text(fmt::format("{}  {}\n", line, printable(name)));
  };
  print_row(table.unit, [&](size_t column) { return table.columns[column].name; }, table.subject);
  for (const report::Table::Row& row : table.rows) {
    const auto cell = [&](size_t column) -> std::string {
      const double value = row.values[column];
      if (std::isnan(value)) return "-";
      return table.columns[column].is_fraction ? fmt::format("{:.2f}%", 100 * value)
                                               : fmt::format("{:.4g}", value);
    };
    print_row(human_count(row.count), cell, row.name);
  }
}

std::string describe(const report::Intervals& intervals, const Metrics& metrics) {
  if (intervals.ranges.empty()) return {};
  std::string text = fmt::format("95% confidence intervals, from {} {}:\n",
                                 human_count(intervals.count), intervals.unit);
  for (const auto& [name, range] : intervals.ranges) {
    if (name.find('/') != name.npos) continue;
    text += fmt::format("  {:<23}{:<9.4g}({:.4g} to {:.4g})\n", name.substr(4), metrics.at(name),
                        range.first, range.second);
  }
  return text;
}

}  // namespace

int evaluate(Arguments& arguments) {
  RunChoice choice(arguments);
  std::vector<std::string> overrides;
  bool as_json = false;
  arguments.list("overrides", overrides, "key=value, such as data.root=FOLDER for other data");
  arguments.flag("--json", as_json, "Print JSON, with the confusion matrix");
  arguments.parse();

  const TrainedModel model = choice.open(overrides);
  stop_on_signals();
  const auto [metrics, findings, intervals] = model.evaluate();
  if (as_json) {
    print_exactly(
        (findings ? evaluation_json(metrics, *findings, intervals) : metrics_json(metrics)) + '\n');
    return 0;
  }
  std::string line = describe_metrics(metrics, "val_");
  if (findings) {
    print_table(findings->table);
    line += fmt::format(" on {} {}", human_count(findings->table.total), findings->table.unit);
  }
  print_text(describe(intervals, metrics) + line + '\n');
  return 0;
}

}  // namespace ferry::cli
