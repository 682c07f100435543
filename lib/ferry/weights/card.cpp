#include <ferry/weights/card.h>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include <ferry/base/error.h>
#include <ferry/base/files.h>
#include <ferry/base/text.h>
#include <ferry/image/decode.h>
#include <ferry/net/hub.h>
#include <ferry/run/marker.h>

namespace ferry {
namespace {
namespace fs = std::filesystem;
using Json = nlohmann::json;

Json json_in(const fs::path& file) {
  std::error_code ignored;
  return fs::is_regular_file(file, ignored) ? Json::parse(read_file(file)) : Json::object();
}

// Returns an empty object for a key that is absent or null.
Json member(const Json& object, const char* key) {
  return object.contains(key) && !object[key].is_null() ? object[key] : Json::object();
}

std::vector<double> numbers_in(const Json& value) {
  if (value.is_number()) return {value.get<double>()};
  return value.empty() ? std::vector<double>() : value.get<std::vector<double>>();
}

// Takes a side, a list that ends in a height and a width, or transformers' object.
std::optional<Size> size_in(const Json& value) {
  if (value.contains("shortest_edge")) return size_in(value["shortest_edge"]);
  if (value.contains("height")) return Size{.width = value.at("width"), .height = value["height"]};
  const std::vector<double> sides = numbers_in(value);
  if (sides.empty()) return std::nullopt;
  return Size{.width = static_cast<int>(sides.back()),
              .height = static_cast<int>(sides[std::max<size_t>(sides.size(), 2) - 2])};
}

ModelCard card_of_timm(const Json& config) {
  const Json usage = config.contains("pretrained_cfg") ? config["pretrained_cfg"] : config;
  ModelCard card{.architecture = config.at("architecture"),
                 .mean = numbers_in(member(usage, "mean")),
                 .std = numbers_in(member(usage, "std")),
                 .size = size_in(member(usage, "input_size"))};
  if (usage.contains("crop_pct")) card.center_crop = std::min(usage["crop_pct"].get<double>(), 1.0);
  if (card.architecture.starts_with("vit") && member(config, "global_pool") == "avg") {
    card.unsupported = "global_pool=avg";
  }
  return card;
}

std::string unsupported_setting(const std::string& family, const Json& config) {
  const bool is_vit = family == "vit" || family.starts_with("dinov2");
  Json usual{{"hidden_act", family == "resnet"         ? "relu"
                            : family == "efficientnet" ? "swish"
                                                       : "gelu"},
             {"downsample_in_bottleneck", false},
             {"downsample_in_first_stage", false}};
  if (is_vit) {
    usual["patch_size"] = family == "vit" ? 16 : 14;
    usual["num_attention_heads"] = config.value("hidden_size", 768) / 64;
  }
  for (const auto& [key, value] : usual.items()) {
    if (config.value(key, value) != value) return key + "=" + config[key].dump();
  }
  return {};
}

ModelCard card_of_transformers(const Json& config, const Json& processor) {
  ModelCard card{.architecture = config.at("model_type"), .names_family = true};
  card.unsupported = unsupported_setting(card.architecture, config);
  card.mean = numbers_in(member(processor, "image_mean"));
  card.std = numbers_in(member(processor, "image_std"));
  if (!processor.value("do_normalize", true)) card.mean = {0}, card.std = {1};
  // EfficientNet's processor divides by the deviation twice.
  if (processor.value("include_top", false)) {
    for (double& deviation : card.std) deviation *= deviation;
  }
  card.size = size_in(member(processor, "size"));
  const std::optional<Size> crop = size_in(member(processor, "crop_size"));
  if (card.size && crop && processor.value("do_center_crop", false)) {
    card.center_crop = std::min(1.0 * crop->height / card.size->height, 1.0);
    card.size = crop;
  } else if (card.size) {
    const Json share = member(processor, "crop_pct");
    card.center_crop = share.is_number() ? share.get<double>() : 1;
  }
  return card;
}

ModelCard card_of_run(const FlatSettings& settings) {
  const auto value = [&](const char* key) {
    const Json parsed =
        settings.contains(key) ? Json::parse(settings.at(key), nullptr, false) : Json();
    return parsed.is_number() || parsed.is_array() ? parsed : Json::object();
  };
  ModelCard card{.architecture = settings.contains("model.name") ? settings.at("model.name") : "",
                 .mean = numbers_in(value("data.mean")),
                 .std = numbers_in(value("data.std")),
                 .size = size_in(value("data.image_size"))};
  if (value("data.center_crop").is_number()) card.center_crop = value("data.center_crop");
  return card;
}

bool is_sound(const ModelCard& card) {
  const auto is_side = [](int side) { return side >= 1 && side <= kMaxImageSide; };
  return (!card.size || (is_side(card.size->height) && is_side(card.size->width))) &&
         card.center_crop.value_or(1) > 0 && card.center_crop.value_or(1) <= 1 &&
         std::ranges::all_of(card.std, [](double deviation) { return deviation > 0; });
}

}  // namespace

ModelCard read_card(const fs::path& folder) {
  const auto unreadable = [&](const std::string& reason) {
    return InputError(fmt::format("cannot understand {} or {} in {}: {}", detail::kModelConfig,
                                  detail::kPreprocessorConfig, folder.string(), reason),
                      "download them again, or move the file of weights away from them");
  };
  ModelCard card;
  try {
    if (const auto settings = read_marker(Directory(folder))) return card_of_run(*settings);
    const Json config = json_in(folder / detail::kModelConfig);
    if (config.contains("architecture")) {
      card = card_of_timm(config);
    } else if (config.contains("model_type")) {
      card = card_of_transformers(config, json_in(folder / detail::kPreprocessorConfig));
    }
  } catch (const Json::exception& error) {
    throw unreadable(error.what());
  }
  if (!is_sound(card)) throw unreadable("the size, the crop or the deviation is out of range");
  return card;
}

std::string read_licence(const fs::path& folder) {
  std::error_code ignored;
  if (!fs::is_regular_file(folder / detail::kModelReadme, ignored)) return {};
  constexpr std::string_view kKey = "license:";
  const std::string readme = read_file(folder / detail::kModelReadme);
  for (const std::string_view line : split(readme, '\n')) {
    if (line.starts_with(kKey)) return std::string(trim(line.substr(kKey.size())));
  }
  return {};
}

}  // namespace ferry
