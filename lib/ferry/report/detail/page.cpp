#include <ferry/report/detail/page.h>

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include <ferry/base/text.h>
#include <ferry/report/chart.h>
#include <ferry/report/detail/gallery.h>
#include <ferry/report/detail/style.h>
#include <ferry/report/html.h>
#include <ferry/report/sections_page.h>

namespace ferry::report {
namespace {

std::string state_badge(const Page& page) {
  const auto badge = [](int colour, const std::string& text) {
    return fmt::format(R"(<span class="state colour{}">{}</span>)", colour, text);
  };
  if (page.state == RunState::finished) return badge(2, "finished");
  if (page.state == RunState::stopped) return badge(1, "stopped early");
  return badge(0, fmt::format("training epoch {}", page.history.size() + 1));
}

std::string tile(const std::string& value, const std::string& label) {
  return fmt::format(R"(<div class="card"><b>{}</b>{}</div>)", value, label);
}

// Shows the figure that marks the best epoch.
std::string score_tiles(const Page& page) {
  const std::vector<Metrics>& history = page.history;
  const Figure& score = page.best;
  if (!history.back().contains(score.name)) return {};
  const auto best = std::ranges::max_element(history, {}, [&](const Metrics& epoch) {
    const double value = figure_of(epoch, score.name);
    return std::fmax(score.better == Better::higher ? value : -value, -HUGE_VAL);
  });
  const auto text = [&](const Metrics& epoch) {
    const double value = figure_of(epoch, score.name);
    return score.is_fraction ? percent(value, 2) : short_number(value);
  };
  return tile(text(history.back()), "validation " + escape(score.label)) +
         tile(text(*best), fmt::format("best, in epoch {}", best - history.begin() + 1));
}

std::string tiles(const Page& page) {
  const std::vector<Metrics>& history = page.history;
  const Metrics& last = history.back();
  return R"(<div class="tiles">)" + score_tiles(page) +
         tile(short_number(figure_of(last, "train_loss")), "training loss") +
         tile(short_number(figure_of(last, "images_per_second")), page.noun + " a second") +
         tile(human_count(std::ssize(history)), history.size() == 1 ? "epoch" : "epochs") +
         "</div>\n";
}

// Fractions share one chart, and each other figure has its own.
std::string charts(const Page& page) {
  std::vector<Chart> all{{"Loss", {{"train_loss", "training"}, {"val_loss", "validation"}}},
                         {.title = "Validation", .fractions = true, .from_zero = false}};
  for (const Figure& figure : page.figures) {
    if (!figure.better || figure.name.find('/') != std::string::npos) continue;
    if (figure.is_fraction) {
      all[1].curves.push_back({figure.name, figure.label});
    } else {
      all.push_back({"Validation " + figure.label, {{figure.name, ""}}});
    }
  }
  all.push_back({"Learning rate", {{"lr", ""}}});
  all.push_back(
      {page.noun == "texts" ? "Texts a second" : "Images a second", {{"images_per_second", ""}}});
  std::string html = R"(<div class="charts">)";
  for (const Chart& chart : all) html += draw(chart, page.history) + '\n';
  return html + "</div>\n";
}

std::string time_section(const Page& page) {
  // As seconds, in which a figure that is absent counts for nothing.
  const auto part = [](const Metrics& metrics, const char* name) {
    const double value = figure_of(metrics, name);
    return std::isfinite(value) ? std::max(value, 0.0) : 0.0;
  };
  double training = 0;
  double waiting = 0;
  double validating = 0;
  for (const Metrics& epoch : page.history) {
    training += part(epoch, "seconds");
    waiting += part(epoch, "seconds") * part(epoch, "data_wait_fraction");
    validating += part(epoch, "val_seconds");
  }
  const double total = std::max(part(page.summary.metrics, "total_seconds"), training + validating);
  if (total <= 0) return {};

  const std::array<std::pair<const char*, double>, 4> parts{
      {{"training steps", training - waiting},
       {"waiting for data", waiting},
       {"validation", validating},
       {"start-up and saving", total - (training + validating)}}};
  std::string bar;
  std::string keys;
  for (size_t colour = 0; colour < parts.size(); ++colour) {
    const auto [label, seconds] = parts[colour];
    if (seconds < 0.005 * total) continue;
    bar += fmt::format(R"(<div class="colour{}" style="flex:{:.2f}"></div>)", colour,
                       100 * seconds / total);
    keys += fmt::format(R"(<span class="key colour{}">{} <b>{}</b> {}</span>)", colour, label,
                        human_duration(seconds), percent(seconds / total, 0));
  }
  return fmt::format(
      R"(<section class="card" id="time"><h2>Where the time went</h2><div class="bar">{}</div><div class="keys">{}</div>{}</section>)",
      bar, keys, page.verdict.empty() ? "" : "<p>" + escape(page.verdict) + "</p>");
}

std::string warnings_section(const std::vector<std::string>& warnings) {
  if (warnings.empty()) return {};
  std::string html = R"(<section class="card" id="warnings"><h2>Warnings</h2>)";
  for (const std::string& warning : warnings) html += "<p>" + escape(warning) + "</p>";
  return html + "</section>\n";
}

std::string facts_section(const Summary& summary, const std::string& noun) {
  std::string html;
  const auto add = [&](std::string name, const std::string& value) {
    std::ranges::replace(name, '_', ' ');
    if (value.empty()) return;
    html += fmt::format("<div><dt>{}</dt><dd>{}</dd></div>", escape(name), escape(value));
  };
  add("classes", human_count(std::ssize(summary.classes)));
  add("training " + noun, human_count(summary.train_samples));
  add("validation " + noun, human_count(summary.val_samples));
  if (!summary.skipped_files.empty()) {
    add("unreadable, skipped", human_count(std::ssize(summary.skipped_files)));
  }
  for (const auto& [name, value] : summary.facts) {
    if (name != "status" && name != "better") add(name, value);
  }
  return R"(<section class="card" id="run"><h2>The run</h2><dl>)" + html + "</dl></section>\n";
}

std::string page_start(const std::string& title, const std::string& badge, bool refreshes) {
  return fmt::format(
      R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
{0}<title>{1}</title><style>{2}</style></head>
<body><header><h1>{1}</h1>{3}</header>
)",
      refreshes ? R"(<meta http-equiv="refresh" content="5">)" : "", escape(title), kStyle, badge);
}

}  // namespace

std::string sections_page(const std::string& title, const std::vector<std::string>& warnings,
                          const std::vector<Section>& sections,
                          std::shared_ptr<const Dataset> samples, const DecodeOptions& decoding) {
  return page_start(title, "", false) + warnings_section(warnings) +
         Gallery(std::move(samples), decoding).render(sections, 0, true) + "</body></html>\n";
}

std::string render(const Page& page) {
  std::string html = page_start(page.title, state_badge(page), page.state == RunState::training) +
                     warnings_section(page.summary.warnings);
  if (!page.history.empty()) html += tiles(page) + charts(page);
  return html + page.findings + time_section(page) + facts_section(page.summary, page.noun) +
         "</body></html>\n";
}

}  // namespace ferry::report
