#include <ferry/report/sections.h>

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include <ferry/base/text.h>
#include <ferry/report/html.h>
#include <ferry/report/overlay.h>
#include <ferry/report/sections_page.h>

namespace ferry::report {
namespace {

constexpr size_t kMostClassesShown = 20;
// Longer names are turned upright over their columns.
constexpr size_t kLongestFlatName = 5;

// A figure is NaN for a class that has no samples, or that was never predicted.
Table class_table(const Confusion& confusion, const std::vector<std::string>& classes,
                  bool counts_pixels) {
  std::vector<double> labelled(classes.size());
  std::vector<double> predicted(classes.size());
  std::vector<double> right(classes.size());
  for (const auto& [cell, count] : confusion) {
    labelled.at(cell.first) += count;
    predicted.at(cell.second) += count;
    if (cell.first == cell.second) right[cell.first] += count;
  }
  Table table{.unit = counts_pixels ? "pixels" : "images", .columns = {{"recall"}, {"precision"}}};
  if (counts_pixels) table.columns.push_back({"IoU"});
  for (size_t at = 0; at < classes.size(); ++at) {
    std::vector values{right[at] / labelled[at], right[at] / predicted[at],
                       right[at] / (labelled[at] + predicted[at] - right[at])};
    values.resize(table.columns.size());
    table.rows.push_back({classes[at], std::llround(labelled[at]), std::move(values)});
    table.total += table.rows.back().count;
  }
  return table;
}

// Returns all, or else both sides of the most frequent confusions, in the order of the classes.
std::vector<int64_t> classes_to_show(const Confusion& confusion, size_t classes) {
  std::vector<int64_t> shown;
  if (classes <= kMostClassesShown) {
    shown.resize(classes);
    std::iota(shown.begin(), shown.end(), 0);
    return shown;
  }
  std::vector<std::pair<std::pair<int64_t, int64_t>, int64_t>> cells(confusion.begin(),
                                                                     confusion.end());
  std::ranges::stable_sort(cells, std::greater(), [](const auto& cell) {
    return cell.first.first == cell.first.second ? 0 : cell.second;
  });
  for (const auto& [cell, count] : cells) {
    for (const int64_t index : {cell.first, cell.second}) {
      if (shown.size() < kMostClassesShown && std::ranges::count(shown, index) == 0) {
        shown.push_back(index);
      }
    }
  }
  std::ranges::sort(shown);
  return shown;
}

std::string matrix_cell(const Findings& findings, int64_t truth, int64_t guess,
                        bool counts_pixels) {
  const auto found = findings.confusion.find({truth, guess});
  if (found == findings.confusion.end()) return "<td></td>";
  const std::vector<Table::Row>& rows = findings.table.rows;
  const double share = static_cast<double>(found->second) / static_cast<double>(rows[truth].count);
  // Among millions of pixels, every confusion occurs.
  if (counts_pixels && share < 0.005) return "<td></td>";
  // Mistakes are few, and are what the eye should find.
  const double shade = 0.1 + 0.9 * (truth == guess ? share : std::sqrt(share));
  return fmt::format(
      R"(<td class="colour{}{}" style="--share:{:.2f}" title="{} of {} predicted as {}">{}</td>)",
      truth == guess ? 0 : 1, shade > 0.65 ? " strong" : "", shade, percent(share),
      escape(rows[truth].name), escape(rows[guess].name),
      counts_pixels ? percent(share, 0) : human_count(found->second));
}

// `cells` come before the row's figures.
std::string table_row(const Table& table, const Table::Row& row, std::string cells) {
  for (size_t column = 0; column < row.values.size(); ++column) {
    const double value = row.values[column];
    cells += fmt::format(R"(<td class="score">{}</td>)",
                         table.columns[column].is_fraction ? percent(value) : short_number(value));
  }
  return fmt::format(R"(<tr><th title="{0}"><bdi>{0}</bdi></th>{1}</tr>)", escape(row.name), cells);
}

std::string whole_table(const Table& table, std::string headings, const std::string& rows) {
  for (const Table::Column& column : table.columns)
    headings += "<th>" + escape(column.name) + "</th>";
  return fmt::format(
      R"(<div class="wide"><table><thead><tr><th></th>{}</tr></thead><tbody>{}</tbody></table></div>)",
      headings, rows);
}

// Both axes have the same scale, so a perfect prediction lies on the diagonal.
std::string draw_scatter(const Scatter& plot) {
  constexpr size_t kMostPoints = 2000;
  std::vector<std::pair<float, float>> points;
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  for (size_t at = 0; at < plot.points.size(); at += plot.points.size() / kMostPoints + 1) {
    const auto [label, prediction] = plot.points[at];
    if (!std::isfinite(label) || !std::isfinite(prediction)) continue;
    points.push_back(plot.points[at]);
    low = std::min<double>({low, label, prediction});
    high = std::max<double>({high, label, prediction});
  }
  if (points.empty()) return {};
  const auto place = [&](double value) {
    return high > low ? 300 * (value - low) / (high - low) : 150;
  };
  std::string svg = R"(<path class="grid" fill="none" d="M60 10V310H360M60 310L360 10"/>)";
  for (const double value : {low, (low + high) / 2, high}) {
    svg += fmt::format(R"(<text x="{0:.0f}" y="326" text-anchor="middle">{2}</text>)"
                       R"(<text x="54" y="{1:.0f}" text-anchor="end">{2}</text>)",
                       60 + place(value), 314 - place(value), short_number(value));
  }
  for (const auto& [label, prediction] : points) {
    svg += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2.5"/>)", 60 + place(label),
                       310 - place(prediction));
  }
  return fmt::format(
      R"(<figure class="scatter colour0"><figcaption><b><bdi>{0}</bdi></b></figcaption>)"
      R"(<svg viewBox="0 0 390 346" role="img" aria-label="{0}">{1})"
      R"(<text x="210" y="342" text-anchor="middle">label</text><text x="66" y="20">prediction</text></svg></figure>)",
      escape(plot.name), svg);
}

}  // namespace

Section table_section(const std::string& title, const std::string& text, const Table& table) {
  constexpr size_t kMostRows = 100;
  std::string rows;
  for (size_t at = 0; at < std::min(table.rows.size(), kMostRows); ++at) {
    const Table::Row& row = table.rows[at];
    rows += table_row(table, row, R"(<td class="score">)" + human_count(row.count) + "</td>");
  }
  return {"table", title,
          text + (table.rows.size() > kMostRows ? " `ferry eval` lists them all." : ""),
          whole_table(table, "<th>samples</th>", rows)};
}

Section scatter_section(const std::vector<Scatter>& plots) {
  std::string figures;
  for (const Scatter& plot : plots) figures += draw_scatter(plot);
  return {"scatter", "Predictions against labels",
          "a dot for each validation sample. A perfect prediction lies on the diagonal.",
          R"(<div class="charts">)" + figures + "</div>"};
}

Findings confusion_findings(Confusion confusion, const std::vector<std::string>& classes,
                            bool counts_pixels) {
  Findings findings{class_table(confusion, classes, counts_pixels), std::move(confusion)};
  const std::vector<int64_t> shown = classes_to_show(findings.confusion, classes.size());
  const bool upright = std::ranges::any_of(
      shown, [&](int64_t index) { return classes[index].size() > kLongestFlatName; });
  std::string headings;
  std::string rows;
  for (const int64_t truth : shown) {
    headings += fmt::format(R"(<th title="{0}"><bdi{1}>{0}</bdi></th>)", escape(classes[truth]),
                            upright ? R"( class="upright")" : "");
    std::string cells;
    for (const int64_t guess : shown) cells += matrix_cell(findings, truth, guess, counts_pixels);
    rows += table_row(findings.table, findings.table.rows[truth], cells);
  }
  std::string text =
      fmt::format("validation {}, with a row for each true class and a column for each prediction.",
                  counts_pixels ? "pixels" : "samples");
  if (shown.size() < classes.size()) {
    text += fmt::format(" These are the {} most confused of {} classes; `ferry eval` lists all.",
                        shown.size(), human_count(std::ssize(classes)));
  }
  findings.sections.push_back(
      {"confusion", "Confusion matrix", text, whole_table(findings.table, headings, rows)});
  return findings;
}

Section worst_section(const std::string& text, std::vector<Example> examples) {
  return {"worst", "Worst predictions", text + " Wrong labels tend to show up here.", kCaptionKeys,
          std::move(examples)};
}

Section masks_section(const std::vector<std::string>& classes, std::vector<Example> examples) {
  std::string keys;
  for (size_t index = 0; index < classes.size(); ++index) {
    const auto [red, green, blue] = overlay_colour(index);
    keys += fmt::format(R"(<span class="key" style="--colour:{} {} {}"><bdi>{}</bdi></span>)", red,
                        green, blue, escape(classes[index]));
  }
  return {"overlays", "Masks",
          "some validation images, with the labels on the left and the prediction on the right.",
          R"(<p class="keys">)" + keys + "</p>", std::move(examples)};
}

}  // namespace ferry::report
