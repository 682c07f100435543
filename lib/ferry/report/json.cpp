#include <ferry/report/json.h>

#include <nlohmann/json.hpp>

#include <cmath>

#include <ferry/base/encoding.h>
#include <ferry/base/error.h>
#include <ferry/base/files.h>
#include <ferry/base/hash.h>
#include <ferry/base/text.h>

namespace ferry::report {
namespace {
using Json = nlohmann::json;

constexpr int kEvaluationFormat = 1;
constexpr int kFindingsFormat = 2;

double figure(const Json& number) { return number.is_number() ? number.get<double>() : NAN; }

}  // namespace

std::vector<std::string> read_classes(const std::filesystem::path& file) {
  try {
    return Json::parse(decode_text(read_file(file), file))
        .at("classes")
        .get<std::vector<std::string>>();
  } catch (const Json::exception&) {
    throw InputError(file.string() + " does not list the classes",
                     "restore it, or have it written again by training with --resume");
  }
}

std::vector<Metrics> read_history(const Directory& run) {
  const std::filesystem::path file = run.path() / "metrics.jsonl";
  std::vector<Metrics> history;
  const std::string text = run.read(file.filename());
  for (const std::string_view line : split(text, '\n')) {
    if (line.empty()) continue;
    const Json epoch = Json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!epoch.is_object()) throw InputError(file.string() + " has a line that is not JSON");
    Metrics& metrics = history.emplace_back();
    for (const auto& item : epoch.items()) {
      if (!item.value().is_string()) metrics[item.key()] = figure(item.value());
    }
  }
  return history;
}

std::optional<double> read_figure(const std::filesystem::path& file, const std::string& name) {
  const Json summary = Json::parse(decode_text(read_file(file), file), nullptr, false);
  const auto found = summary.find(name);
  if (found == summary.end() || !found->is_number()) return std::nullopt;
  return found->get<double>();
}

std::string findings_json(const SavedFindings& findings) {
  return Json{{"format", kFindingsFormat},
              {"epoch", findings.epoch},
              {"html", findings.html},
              {"checksum", hash_bytes(findings.html, findings.epoch)}}
      .dump();
}

SavedFindings parse_findings(const std::string& json) {
  try {
    const Json root = Json::parse(json);
    const SavedFindings findings{root.at("epoch").get<int64_t>(),
                                 root.at("html").get<std::string>()};
    return findings_json(findings) == json ? findings : SavedFindings();
  } catch (const Json::exception&) {
    return {};
  }
}

std::string evaluation_json(const Metrics& metrics, const Findings& findings,
                            const Intervals& intervals) {
  Json json(metrics);
  json["format"] = kEvaluationFormat;
  for (const auto& [cell, count] : findings.confusion) {
    json["confusion"].push_back({cell.first, cell.second, count});
  }
  if (!intervals.ranges.empty()) {
    json["intervals"] = intervals.ranges;
    json["intervals_over"] = intervals.unit;
  }
  const Table& table = findings.table;
  const std::string unit = table.unit == "pixels" ? table.unit : "samples";
  json[unit] = table.total;
  for (const Table::Row& row : table.rows) {
    Json entry{{"name", row.name}, {unit, row.count}};
    for (size_t column = 0; column < row.values.size(); ++column) {
      entry[ascii_lower(table.columns[column].name)] = row.values[column];
    }
    json["classes"].push_back(entry);
  }
  // In ASCII, so that it holds no character that a terminal would obey.
  return json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

}  // namespace ferry::report
