#include <ferry/loader/host/options.h>

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include <ferry/base/text.h>
#include <ferry/config/keys.h>
#include <ferry/image/image.h>

namespace ferry {
namespace {

void check_statistic(Keys& keys, const std::string& key,
                     const std::optional<std::vector<double>>& values,
                     std::optional<int> channels) {
  if (!values || values->size() == 1) return;
  const auto count = static_cast<int>(values->size());
  if (count > 1 && count == channels.value_or(std::min(count, kMaxChannels))) return;
  keys.reject(key, fmt::format("has {} values", values->size()),
              "give one value, or one for each channel");
}

// A square stays one number, as released runs have it.
void declare_image_size(Keys& keys, LoaderOptions& options) {
  const Range range = Range::between(1, 8192);
  if (!keys.is_list("image_size", options.image_size && options.image_width)) {
    options.image_width.reset();
    return keys.about("The side of the model's input, or [HEIGHT, WIDTH].")
        .add("image_size", options.image_size, range);
  }
  std::vector<double> sides{1.0 * options.image_size.value_or(1),
                            1.0 * options.image_width.value_or(1)};
  keys.about("The side of the model's input, or [HEIGHT, WIDTH].").add("image_size", sides, range);
  if (sides.size() != 2 || std::fmod(sides[0], 1) != 0 || std::fmod(sides[1], 1) != 0) {
    return keys.reject("image_size", "must be one whole number, or two",
                       "write it as 224, or as [HEIGHT, WIDTH]");
  }
  options.image_size = static_cast<int>(sides[0]);
  options.image_width = sides[1] == sides[0] ? std::nullopt : std::optional<int>(sides[1]);
}

void declare_bands(Keys& keys, LoaderOptions& options) {
  std::vector<double> bands(options.bands.begin(), options.bands.end());
  keys.about("The bands of an image to use, numbered from 1.")
      .add("bands", bands, Range::between(1, 65'535));
  options.bands.assign(bands.begin(), bands.end());
  if (!std::ranges::equal(bands, options.bands) || bands.size() > kMaxChannels) {
    keys.reject("bands", fmt::format("must be up to {} whole numbers", kMaxChannels),
                "write it as [4, 3, 2]");
  }
  keys.with(detail::kFromData)
      .about("For each band, the value that becomes 0.")
      .add("band_low", options.band_low);
  keys.with(detail::kFromData)
      .about("For each band, the value that becomes 255.")
      .add("band_high", options.band_high);
}

std::string describe_channels(const LoaderOptions& options) {
  if (!options.bands.empty()) return fmt::format("of bands {}", fmt::join(options.bands, " "));
  const int channels = options.channels.value_or(3);
  return channels == 1 ? "grey" : channels == 3 ? "colour" : fmt::format("in {} bands", channels);
}

}  // namespace

void declare(Keys& keys, LoaderOptions& options) {
  keys.with(detail::kTrainingOnly)
      .about("The number of samples in a batch.")
      .add("batch_size", options.batch_size, Range::between(1, 65'535));
  keys.with(detail::kTrainingOnly)
      .about("Draws every class equally often.")
      .add("balance_classes", options.balance_classes);
  declare_image_size(keys, options);
  keys.about("1 for grey, 3 for colour, or a number of bands.")
      .add("channels", options.channels, Range::between(1, kMaxChannels));
  declare_bands(keys, options);
  keys.about("What shows through transparent pixels.")
      .choose<Background>("background", options.background,
                          {{"auto", Background::automatic},
                           {"white", Background::white},
                           {"black", Background::black},
                           {"none", Background::none}});
  keys.about("The mean to subtract, on a scale of 0 to 1.")
      .add("mean", options.mean, Range::between(0, 1));
  check_statistic(keys, "mean", options.mean, options.channels);
  keys.about("The standard deviation to divide by.")
      .add("std", options.std, Range{.low = 0, .high = 1, .low_included = false});
  check_statistic(keys, "std", options.std, options.channels);
  keys.about("The fraction of the short side that validation keeps.")
      .add("center_crop", options.center_crop, Range::between(0.1, 1));
  keys.about("[low, high]: the values that become black and white.")
      .add("intensity_range", options.intensity_range);
  keys.about("Decodes every image at its full size.")
      .add("full_resolution", options.full_resolution);
  declare(keys, options.masks);
  keys.with(detail::kMayChange)
      .about("Has no effect. Older configs have it.")
      .choose<Nvjpeg>(
          "nvjpeg", options.nvjpeg,
          {{"off", Nvjpeg::off}, {"hardware", Nvjpeg::hardware}, {"hybrid", Nvjpeg::hybrid}});
  keys.with(detail::kTuning)
      .about("The fraction of unreadable files at which the run stops.")
      .add("max_unreadable", options.max_unreadable, Range::between(0, 1));

  keys.with(detail::kTuning)
      .about("The number of loading threads.")
      .add("workers", options.workers, Range::between(0, 1024));
  keys.with(detail::kTuning)
      .about("Where images are kept between epochs.")
      .choose<PixelCache>("cache", options.cache,
                          {{"auto", PixelCache::automatic},
                           {"gpu", PixelCache::gpu},
                           {"ram", PixelCache::ram},
                           {"disk", PixelCache::disk},
                           {"files", PixelCache::files},
                           {"off", PixelCache::off}});
  keys.with(detail::kTuning)
      .about("When the GPU decodes JPEGs. auto is while the CPU cannot keep up.")
      .choose<GpuDecode>(
          "gpu_decode", options.gpu_decode,
          {{"auto", GpuDecode::automatic}, {"always", GpuDecode::always}, {"off", GpuDecode::off}});
  keys.with(detail::kTuning)
      .about("The most GPU memory that the cache may use.")
      .add("cache_gpu_gib", options.cache_gpu_gib, Range::between(0, 1e6));
  keys.with(detail::kTuning)
      .about("The most RAM that the cache may use.")
      .add("cache_ram_gib", options.cache_ram_gib, Range::between(0, 1e6));
  keys.with(detail::kTuning)
      .about("Uploads from pinned memory.")
      .add("pin_memory", options.pin_memory);
  keys.with(detail::kTuning)
      .about("The batches by which the workers may run ahead.")
      .add("prefetch", options.prefetch, Range::between(0, 256));
  keys.with(detail::kTuning)
      .about("The run stops if no image arrives for this long.")
      .add("stall_seconds", options.stall_seconds, Range::above(0));
}

std::string describe(const LoaderOptions& options) {
  const AugmentOptions& augment = options.augment;
  const int height = options.image_size.value_or(0);
  std::vector<std::string> parts{fmt::format(
      "{}x{} {}", height, options.image_width.value_or(height), describe_channels(options))};
  const auto mention = [&](bool used, const char* name) {
    if (used) parts.emplace_back(name);
  };
  mention(augment.crop == Crop::random_resized, "random resized crop");
  mention(augment.crop == Crop::padded && augment.padding > 0, "padded crop");
  mention(augment.crop == Crop::scaled, "scale jitter and crop");
  mention(augment.crop == Crop::center, "centre crop");
  mention(augment.crop == Crop::letterbox, "fitted with padding");
  mention(augment.flip > 0, "flip");
  mention(augment.vertical_flip > 0, "vertical flip");
  mention(augment.rotate > 0, "rotation");
  mention(augment.translate > 0, "translation");
  mention(augment.shear > 0, "shear");
  mention(augment.zoom[0] != 1 || augment.zoom[1] != 1, "zoom");
  mention(augment.trivial_augment, "TrivialAugment");
  mention(augment.brightness + augment.contrast + augment.saturation + augment.hue > 0,
          "colour jitter");
  mention(augment.erase > 0, "random erasing");
  mention(augment.mixup > 0, "MixUp");
  mention(augment.cutmix > 0, "CutMix");
  mention(options.balance_classes, "balanced classes");
  mention(options.background == Background::black, "on black");
  mention(!options.band_low.empty(), "a range of values for each band");
  if (const auto range = options.intensity_range;
      range && options.band_low.empty() && *range != std::array{0.0, 65'535.0}) {
    parts.push_back(fmt::format("values from {:g} to {:g}", (*range)[0], (*range)[1]));
  }
  return join(parts);
}

}  // namespace ferry
