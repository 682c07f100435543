#include <ferry/check/output.h>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <ranges>

#include <ferry/base/escape.h>
#include <ferry/base/text.h>
#include <ferry/image/encode.h>
#include <ferry/report/html.h>
#include <ferry/report/sections_page.h>
#include <ferry/report/thumbnail.h>

namespace ferry::check {
namespace {

constexpr int kCheckFormat = 1;
constexpr size_t kCasesInText = 3;
constexpr size_t kCasesOnPage = 48;

std::string heading(const Finding& finding) {
  return fmt::format("{}: {}", finding.title, human_count(std::ssize(finding.cases)));
}

std::string line_of(const Finding::Case& found, const Dataset& samples) {
  if (!found.sample) return found.detail;
  return fmt::format("{}: {}{}", samples.name(*found.sample), found.detail,
                     found.original ? " of " + samples.name(*found.original) : "");
}

report::Section section_of(const Finding& finding, const Dataset& samples,
                           const DecodeOptions& decoding) {
  report::Section section{finding.id, heading(finding), finding.advice};
  if (finding.cases.size() > kCasesOnPage) {
    section.text += fmt::format(" These are the first {}; check.json lists all.", kCasesOnPage);
  }
  for (const Finding::Case& found : finding.cases | std::views::take(kCasesOnPage)) {
    // These have no picture that would say more than their reason does.
    if (!found.sample || finding.id == "unreadable" || finding.id == "wrong_masks") {
      section.html += "<p>" + report::escape(line_of(found, samples)) + "</p>";
      continue;
    }
    report::Example example{*found.sample, {{found.detail}}};
    if (found.original) {
      example.captions = {{samples.name(*found.sample)},
                          {found.detail + " of " + samples.name(*found.original), "", true}};
      for (const uint32_t sample : {*found.sample, *found.original}) {
        example.pictures.push_back(encode_png(report::thumbnail(samples, sample, decoding).view()));
      }
    }
    section.examples.push_back(std::move(example));
  }
  return section;
}

std::string verdict(const Result& result) {
  const size_t faults = result.faults();
  return fmt::format(
      "{} images checked: {} fault{}", human_count(static_cast<int64_t>(result.samples->size())),
      faults == 0 ? "no" : human_count(static_cast<int64_t>(faults)), faults == 1 ? "" : "s");
}

}  // namespace

std::string as_text(const Result& result) {
  std::string text;
  for (const Finding& finding : result.findings) {
    if (finding.cases.empty()) continue;
    text += fmt::format("{:<6} {}. {}\n", finding.is_fault ? "fault" : "note", heading(finding),
                        finding.advice);
    for (const Finding::Case& found : finding.cases | std::views::take(kCasesInText)) {
      text += fmt::format("{:9}{}\n", "", printable(line_of(found, *result.samples)));
    }
  }
  return text + verdict(result) + "\n";
}

std::string as_json(const Result& result, const std::vector<std::string>& warnings) {
  using Json = nlohmann::ordered_json;
  Json json{{"format", kCheckFormat},
            {"images", result.samples->size()},
            {"faults", result.faults()},
            {"warnings", warnings}};
  for (const Finding& finding : result.findings) {
    Json& cases = json[finding.id] = Json::array();
    for (const Finding::Case& found : finding.cases) {
      Json& entry = cases.emplace_back();
      if (found.sample) entry["file"] = result.samples->name(*found.sample);
      entry["detail"] = found.detail;
      if (found.original) entry["original"] = result.samples->name(*found.original);
    }
  }
  return json.dump(1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + "\n";
}

std::string as_page(const Result& result, const std::vector<std::string>& warnings,
                    const DecodeOptions& decoding) {
  std::vector<report::Section> sections;
  for (const Finding& finding : result.findings) {
    if (!finding.cases.empty()) sections.push_back(section_of(finding, *result.samples, decoding));
  }
  return report::sections_page(verdict(result), warnings, sections, result.samples, decoding);
}

}  // namespace ferry::check
