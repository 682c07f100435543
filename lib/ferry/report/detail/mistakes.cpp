// The sections of the page that show where a model goes wrong.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include <ferry/base/text.h>
#include <ferry/report/detail/html.h>
#include <ferry/report/detail/page.h>

namespace ferry::report {
namespace {

constexpr size_t kMostClassesShown = 20;
// Longer names are turned upright over their columns.
constexpr size_t kLongestFlatName = 5;

// All, or else both sides of the most frequent confusions; in the order of the classes.
std::vector<int64_t> classes_to_show(const Findings& findings, size_t classes) {
  std::vector<int64_t> shown;
  if (classes <= kMostClassesShown) {
    shown.resize(classes);
    std::iota(shown.begin(), shown.end(), 0);
    return shown;
  }
  std::vector<std::pair<std::pair<int64_t, int64_t>, int64_t>> cells(findings.confusion.begin(),
                                                                     findings.confusion.end());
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

std::string matrix_cell(const Page& page, int64_t truth, int64_t guess, int64_t samples) {
  const auto found = page.findings.confusion.find({truth, guess});
  if (found == page.findings.confusion.end()) return "<td></td>";
  const double share = static_cast<double>(found->second) / static_cast<double>(samples);
  // Among millions of pixels, every confusion occurs.
  if (page.findings.of_pixels && share < 0.005) return "<td></td>";
  // Mistakes are few, and are what the eye should find.
  const double shade = 0.1 + 0.9 * (truth == guess ? share : std::sqrt(share));
  return fmt::format(
      R"(<td class="colour{}{}" style="--share:{:.2f}" title="{} of {} predicted as {}">{}</td>)",
      truth == guess ? 0 : 1, shade > 0.65 ? " strong" : "", shade, percent(share),
      escape(page.summary.classes[truth]), escape(page.summary.classes[guess]),
      page.findings.of_pixels ? percent(share, 0) : human_count(found->second));
}

std::string score_cell(double score) { return "<td class=\"score\">" + percent(score) + "</td>"; }

std::string name_line(const std::string& name) {
  return fmt::format(R"(<div class="name" title="{}"><bdi dir="ltr">{}</bdi></div>)", escape(name),
                     escape(split(name, '/').back()));
}

std::string class_line(const std::string& name, float log_probability, int colour) {
  return fmt::format(R"(<div class="colour{0}" title="{1}"><b><bdi>{1}</bdi></b>{2}</div>)", colour,
                     escape(name), percent(std::exp(log_probability)));
}

}  // namespace

std::string confusion_section(const Page& page) {
  if (page.findings.confusion.empty()) return {};
  const std::vector<std::string>& names = page.summary.classes;
  const std::vector<ClassScore> scores = score_classes(page.findings, names.size());
  const std::vector<int64_t> shown = classes_to_show(page.findings, names.size());
  const bool upright = std::ranges::any_of(
      shown, [&](int64_t index) { return names[index].size() > kLongestFlatName; });

  const bool of_pixels = page.findings.of_pixels;
  std::string head;
  std::string rows;
  for (const int64_t truth : shown) {
    const std::string name = escape(names[truth]);
    head += fmt::format(R"(<th title="{0}"><bdi{1}>{0}</bdi></th>)", name,
                        upright ? R"( class="upright")" : "");
    rows += fmt::format(R"(<tr><th title="{0}"><bdi>{0}</bdi></th>)", name);
    for (const int64_t guess : shown)
      rows += matrix_cell(page, truth, guess, scores[truth].samples);
    rows += score_cell(scores[truth].recall()) + score_cell(scores[truth].precision()) +
            (of_pixels ? score_cell(scores[truth].iou()) : "") + "</tr>\n";
  }
  const std::string selection =
      shown.size() == names.size()
          ? ""
          : fmt::format(" These are the {} most confused of {} classes; `ferry eval` lists all.",
                        shown.size(), human_count(std::ssize(names)));
  return fmt::format(
      R"(<section class="card" id="confusion"><h2>Confusion matrix</h2>
<p>Validation {} after epoch {}: a row for each true class, a column for each prediction.{}</p>
<div class="wide"><table><thead><tr><th></th>{}<th>recall</th><th>precision</th>{}</tr></thead>
<tbody>{}</tbody></table></div></section>
)",
      of_pixels ? "pixels" : "images", page.findings.epoch, selection, head,
      of_pixels ? "<th>IoU</th>" : "", rows);
}

std::string worst_section(const Page& page) {
  if (page.findings.worst.empty()) return {};
  const std::vector<std::string>& names = page.summary.classes;
  std::string figures;
  for (size_t rank = 0; rank < page.findings.worst.size(); ++rank) {
    const Prediction& one = page.findings.worst[rank];
    const Thumbnail& thumbnail = page.thumbnails[rank];
    figures += "<figure>";
    if (!thumbnail.png.empty()) {
      figures +=
          fmt::format(R"(<img alt=""{} src="{}">)", thumbnail.coarse ? R"( class="coarse")" : "",
                      png_address(thumbnail.png));
    }
    figures += class_line(names[one.truth], one.log_truth_probability, 0);
    if (one.guess != one.truth)
      figures += class_line(names[one.guess], one.log_guess_probability, 1);
    figures += name_line(thumbnail.name) + "</figure>\n";
  }
  return fmt::format(
      R"(<section class="card" id="worst"><h2>Worst predictions</h2>
<p class="keys">The images whose label got the least probability. Wrong labels tend to show up here.
<span class="key colour0">label</span><span class="key colour1">prediction</span></p>
<div class="examples">{}</div></section>
)",
      figures);
}

std::string overlays_section(const Page& page) {
  if (page.findings.overlays.empty()) return {};
  std::string keys;
  for (size_t index = 0; index < page.summary.classes.size(); ++index) {
    const auto [red, green, blue] = overlay_colour(index);
    keys += fmt::format(R"(<span class="key" style="--colour:{} {} {}"><bdi>{}</bdi></span>)", red,
                        green, blue, escape(page.summary.classes[index]));
  }
  std::string figures;
  for (size_t index = 0; index < page.findings.overlays.size(); ++index) {
    const Overlays& one = page.findings.overlays[index];
    figures += fmt::format(
        R"(<figure><img alt="labels" src="{}"><img alt="prediction" src="{}">{}</figure>)",
        escape(one.truth), escape(one.guess), name_line(page.thumbnails[index].name));
  }
  return fmt::format(
      R"(<section class="card" id="overlays"><h2>Masks</h2>
<p>The same validation images after each epoch: the labels on the left, the prediction on the right.</p>
<p class="keys">{}</p><div class="examples pairs">{}</div></section>
)",
      keys, figures);
}

}  // namespace ferry::report
