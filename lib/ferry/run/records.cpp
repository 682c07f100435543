#include <ferry/run/records.h>

#include <nlohmann/json.hpp>

#include <cmath>

#include <ferry/base/error.h>

namespace ferry {
namespace {
using Json = nlohmann::json;

constexpr int kSummaryFormat = 1;

// File names need not be UTF-8.
std::string text_of(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Json json_of(const Metrics& metrics, const std::map<std::string, std::string>& facts = {}) {
  Json json(facts);
  for (const auto& [name, value] : metrics) {
    const bool is_count = name == "epoch" || name == "step" || name == "batch" ||
                          name == "best_epoch" || name == "processes";
    json[name] = is_count ? Json(std::llround(value)) : Json(value);
  }
  return json;
}

int64_t count_at(const Json& json, const char* key) {
  const Json& number = json.at(key);
  if (!number.is_number_unsigned() || number.get<uint64_t>() > uint64_t{1} << 53) {
    throw InputError(std::string("its `") + key + "` is not a count");
  }
  return number.get<int64_t>();
}

double figure(const Json& number) { return number.is_null() ? NAN : number.get<double>(); }

template <class Read>
auto parse(const std::string& text, Read read) {
  try {
    return read(Json::parse(text));
  } catch (const Json::exception& error) {
    throw InputError(error.what());
  }
}

}  // namespace

std::string summary_json(const Summary& summary) {
  Json json = json_of(summary.metrics, summary.facts);
  json["format"] = kSummaryFormat;
  json["classes"] = summary.classes;
  json["train_samples"] = summary.train_samples;
  json["val_samples"] = summary.val_samples;
  json["skipped_files"] = summary.skipped_files;
  return text_of(json, 2) + "\n";
}

std::string metrics_json(const Metrics& metrics, const std::map<std::string, std::string>& facts) {
  return text_of(json_of(metrics, facts));
}

std::string progress_json(const Progress& progress) {
  const EpochTotals& current = progress.current;
  return text_of({{"step", progress.step},
                  {"history", progress.history},
                  {"epoch_steps", current.steps},
                  {"epoch_samples", current.samples},
                  {"epoch_loss_sum", current.loss_sum},
                  {"epoch_loss_count", current.loss_count},
                  {"epoch_seconds", current.seconds},
                  {"epoch_data_wait_seconds", current.data_wait_seconds},
                  {"non_finite_streak", progress.non_finite_streak},
                  {"best_score", progress.best_score ? Json(*progress.best_score) : Json()},
                  {"best_epoch", progress.best_epoch},
                  {"seconds", progress.seconds}});
}

Progress parse_progress(const std::string& json) {
  return parse(json, [](const Json& root) {
    Progress progress{.step = count_at(root, "step"),
                      .current = {.steps = count_at(root, "epoch_steps"),
                                  .samples = count_at(root, "epoch_samples"),
                                  .loss_sum = figure(root.at("epoch_loss_sum")),
                                  .loss_count = count_at(root, "epoch_loss_count"),
                                  .seconds = figure(root.at("epoch_seconds")),
                                  .data_wait_seconds = figure(root.at("epoch_data_wait_seconds"))},
                      .non_finite_streak = count_at(root, "non_finite_streak"),
                      .best_epoch = count_at(root, "best_epoch"),
                      .seconds = figure(root.at("seconds"))};
    if (!root.at("best_score").is_null()) progress.best_score = figure(root.at("best_score"));
    for (const Json& epoch : root.at("history")) {
      Metrics& metrics = progress.history.emplace_back();
      for (const auto& item : epoch.items()) metrics[item.key()] = figure(item.value());
    }
    return progress;
  });
}

std::string settings_json(const FlatSettings& settings) { return text_of(Json(settings)); }

FlatSettings parse_settings(const std::string& json) {
  return parse(json, [](const Json& root) { return root.get<FlatSettings>(); });
}

}  // namespace ferry
