// Decides how a dataset's files become bytes: the bands, their ranges and the background.

#include <ferry/loader/host/decoding.h>

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include <ferry/base/log.h>
#include <ferry/loader/host/detail/survey.h>

namespace ferry {
namespace {

using detail::Survey;
using Interval = std::array<double, 2>;

constexpr int kTop16Bits = 65'535;

std::optional<int> common_bands(const Survey& survey) {
  const int bands = survey.images[0].bands;
  const bool agree =
      std::ranges::all_of(survey.images, [&](const auto& image) { return image.bands == bands; });
  if (!agree || bands == 1 || bands == 3) return std::nullopt;
  if (bands <= kMaxChannels) return bands;
  throw InputError(fmt::format("images such as {} have {} bands, and Ferry takes up to {}",
                               survey.images[0].name, bands, kMaxChannels),
                   "choose some, as in 'data.bands=[4, 3, 2]'");
}

bool takes_picture(const LoaderOptions& options) {
  return options.bands.empty() && (options.channels == 1 || options.channels == 3);
}

void fit_channels(LoaderOptions& options, const Survey& survey) {
  if (!options.channels && !options.bands.empty()) options.channels = options.bands.size();
  for (const auto& values : {options.mean, options.std}) {
    if (!options.channels && values && values->size() > 1) options.channels = values->size();
  }
  if (!options.channels) options.channels = common_bands(survey).value_or(survey.colour ? 3 : 1);
  const auto& most = std::ranges::max(survey.images, {}, &ImageFacts::bands);
  const int used = takes_picture(options) ? (most.bands >= 3 ? 3 : 1) : *options.channels;
  if (!options.bands.empty() || most.bands <= used) return;
  log::warn(
      fmt::format("{} has {} bands, and only the first {} are used. Set data.channels={}, or "
                  "choose some with data.bands",
                  most.name, most.bands, used, std::min(most.bands, kMaxChannels)));
}

Background choose_background(const Survey& survey) {
  constexpr double kLight = 0.9;
  double pixels = 0;
  double translucent = 0;
  double visible = 0;
  double light = 0;
  const Survey::Entry* example = nullptr;
  for (const Survey::Entry& image : survey.images) {
    if (!image.opaque) continue;
    example = &image;
    for (size_t at = 0; at < image.samples.size(); at += image.channels(), ++pixels) {
      const std::span colour(&image.samples[at], image.bands);
      const double opacity = image.samples[at + image.bands] / *image.opaque;
      translucent += opacity != 0 && opacity != 1;
      visible += opacity;
      light += std::ranges::min(colour) > kLight * *image.opaque ? opacity : 0;
    }
  }
  // Infrared and depth are often stored where the format has alpha.
  if (translucent > pixels / 2) {
    log::warn(
        fmt::format("the alpha of images such as {} seems to be a band of data, and is not used. "
                    "To use it, set "
                    "data.channels={}. If it is transparency, set data.background=white",
                    example->name, example->channels()));
    return Background::none;
  }
  // White shapes would vanish on white.
  return light > kLight * visible && visible < kLight * pixels ? Background::black
                                                               : Background::white;
}

std::vector<float> values_of(const ImageFacts& image, int first_band, int bands) {
  std::vector<float> values;
  if (!image.is_deep || first_band + bands > image.channels()) return values;
  for (size_t at = first_band; at < image.samples.size(); at += image.channels()) {
    std::ranges::copy_if(std::span(&image.samples[at], bands), std::back_inserter(values),
                         [](float value) { return !std::isnan(value); });
  }
  return values;
}

// A few hot or dead pixels count for nothing.
Interval extremes_of(std::vector<float>& values) {
  const auto at_rank = [&](size_t rank) {
    std::ranges::nth_element(values, values.begin() + rank);
    return values[rank];
  };
  const size_t outliers = values.size() / 10'000;
  return {at_rank(outliers), at_rank(values.size() - 1 - outliers)};
}

// Takes the sensor's bit depth, such as 0 to 4095, or 0 to 1 for floats. Values that fill only a
// narrow part of that, as a thermal camera's do, get that part with a margin.
Interval fit_range(std::vector<float> values, bool is_float) {
  if (values.empty()) return {0, kTop16Bits};
  const auto [low, high] = extremes_of(values);
  const double full =
      is_float ? 1 : std::max(256U, std::bit_ceil(static_cast<uint32_t>(high) + 1)) - 1;
  if (low >= 0 && high <= full && high - low >= (is_float ? 0.25 : std::floor(full / 4)))
    return {0, full};
  if (!is_float) {
    const double margin = std::max(1.0, std::floor((high - low) / 4));
    return {std::max(0.0, low - margin), std::min<double>(kTop16Bits, high + margin)};
  }
  // The ends are rounded outwards, to three digits of the width.
  const double width = high > low ? high - low : 1;
  const double scale = std::pow(10, 2 - std::floor(std::log10(width)));
  return {std::floor((low - width / 20) * scale) / scale,
          std::ceil((high + width / 20) * scale) / scale};
}

void warn_of_dark_images(const Survey& survey, Interval range) {
  std::vector<std::string> dark;
  for (const Survey::Entry& image : survey.images) {
    std::vector<float> values = values_of(image, 0, image.bands);
    if (!values.empty() && extremes_of(values)[1] - range[0] < (range[1] - range[0]) / 12)
      dark.push_back(image.name);
  }
  if (10 * dark.size() < survey.images.size()) return;
  log::warn(fmt::format(
      "{} of {} sampled images come out nearly black, such as {}, because all share the range {:g} "
      "to {:g}. If they mix bit depths, convert them to one; or set data.intensity_range",
      dark.size(), survey.images.size(), dark[0], range[0], range[1]));
}

void fit_ranges(LoaderOptions& options, const Survey& survey) {
  const bool is_float = std::ranges::any_of(survey.images, &ImageFacts::is_float);
  // A picture's channels share one range, which keeps its colours.
  const auto range_of = [&](std::optional<int> band) {
    std::vector<float> values;
    for (const ImageFacts& image : survey.images) {
      std::ranges::copy(
          band ? values_of(image, *band, 1) : values_of(image, 0, image.bands >= 3 ? 3 : 1),
          std::back_inserter(values));
    }
    return fit_range(std::move(values), is_float);
  };
  options.intensity_range = range_of(std::nullopt);
  if (!survey.is_deep || !options.band_low.empty() || !options.band_high.empty()) return;
  if (takes_picture(options)) return warn_of_dark_images(survey, *options.intensity_range);
  for (int c = 0; c < *options.channels; ++c) {
    const auto [low, high] = range_of(c < std::ssize(options.bands) ? options.bands[c] - 1 : c);
    options.band_low.push_back(low);
    options.band_high.push_back(high);
  }
}

}  // namespace

void detail::fit_decoding(LoaderOptions& options, const Survey& survey) {
  fit_channels(options, survey);
  if (options.background == Background::automatic) {
    options.background = takes_picture(options) ? choose_background(survey) : Background::none;
  }
  if (!options.intensity_range) fit_ranges(options, survey);
}

std::optional<int> count_bands(const Dataset& dataset) {
  constexpr size_t kImages = 8;
  return dataset.size() == 0 ? std::nullopt : common_bands(Survey(dataset, kImages));
}

DecodeOptions decoding_of(const LoaderOptions& options) {
  const auto require_length = [&](const char* key, size_t length) {
    if (std::cmp_equal(length, *options.channels)) return;
    throw InputError(
        fmt::format("{} has {} values, for {} channels", key, length, *options.channels),
        "give one for each channel");
  };
  DecodeOptions decoding{*options.channels, {*options.intensity_range}};
  if (options.background == Background::white) decoding.background = 255;
  if (options.background == Background::black) decoding.background = 0;
  if (!options.bands.empty()) require_length("data.bands", options.bands.size());
  for (const int band : options.bands) {
    if (band < 1) throw InputError("data.bands counts from 1");
    decoding.bands.push_back(band - 1);
  }
  if (options.band_low.empty() && options.band_high.empty()) return decoding;
  require_length("data.band_low", options.band_low.size());
  require_length("data.band_high", options.band_high.size());
  decoding.ranges.clear();
  for (int c = 0; c < *options.channels; ++c) {
    decoding.ranges.push_back({options.band_low[c], options.band_high[c]});
    if (options.band_low[c] >= options.band_high[c])
      throw InputError("each value of data.band_low must be below that of data.band_high");
  }
  return decoding;
}

}  // namespace ferry
