#include <ferry/image/detail/raster.h>

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include <ferry/base/error.h>
#include <ferry/base/text.h>

namespace ferry::detail {
namespace {

constexpr int64_t kMaxImageValues = 4 * kMaxImagePixels;

bool wants_picture(const DecodeOptions& options) {
  return options.bands.empty() && (options.channels == 1 || options.channels == 3);
}

std::vector<int> pick_bands(const Raster& raster, const DecodeOptions& options) {
  std::vector<int> bands = options.bands;
  if (bands.empty()) {
    bands.resize(!wants_picture(options) ? options.channels : raster.bands() >= 3 ? 3 : 1);
    std::iota(bands.begin(), bands.end(), 0);
  }
  if (const int needed = std::ranges::max(bands) + 1; needed > raster.channels) {
    throw InputError(fmt::format("an image with {} of the {} bands that {} needs", raster.channels,
                                 needed, options.bands.empty() ? "data.channels" : "data.bands"));
  }
  return bands;
}

// NaN, which marks a pixel without data, becomes 0.
float clamp_level(float level, float top) { return level > 0 ? std::min(level, top) : 0; }

}  // namespace

uint8_t* Raster::allocate(Size size, Image& storage) {
  if (size.area() * channels > kMaxImageValues) {
    throw InputError(fmt::format("{}x{} pixels in {} bands, past the limit of {} values",
                                 size.width, size.height, channels, human_count(kMaxImageValues)));
  }
  uint8_t* values = storage.reshape(size, channels * static_cast<int>(depth));
  pixels = storage.view();
  return values;
}

Raster without_palette(Raster raster, Image& target) {
  if (raster.palette.empty()) return raster;
  Palette& palette = raster.palette;
  const bool opaque = std::ranges::all_of(palette, [](auto colour) { return colour[3] == 255; });
  palette.resize(256, {0, 0, 0, 255});
  Raster colours{.channels = opaque ? 3 : 4,
                 .alpha = opaque ? Alpha::none : Alpha::straight,
                 .orientation = raster.orientation};
  uint8_t* out = colours.allocate(raster.pixels.size, target);
  for (int y = 0; y < raster.pixels.size.height; ++y) {
    for (const uint8_t index : std::span(raster.pixels.row(y), raster.pixels.size.width)) {
      for (int c = 0; c < colours.channels; ++c) *out++ = palette[index][c];
    }
  }
  return colours;
}

ImageView to_bytes(const Raster& raster, const DecodeOptions& options, Image& target) {
  const std::vector<int> bands = pick_bands(raster, options);
  const auto count = static_cast<int>(bands.size());
  if (raster.depth == Depth::u8 && options.bands.empty() && count == raster.channels) {
    return raster.pixels;
  }
  const bool blends = options.background && raster.alpha != Alpha::none && wants_picture(options);
  const Size size = raster.pixels.size;
  uint8_t* const bytes = target.reshape(size, count);
  for (int y = 0; y < size.height; ++y) {
    for (int c = 0; c < count; ++c) {
      const auto [from, to] = raster.depth == Depth::u8 ? std::array{0.0, 255.0}
                                                        : options.ranges[c % options.ranges.size()];
      const auto low = static_cast<float>(from);
      const auto gain = static_cast<float>(255 / (to > from ? to - from : 1));
      const uint8_t* pixel = raster.pixels.row(y);
      uint8_t* out = bytes + int64_t{y} * size.width * count + c;
      for (int x = 0; x < size.width; ++x, pixel += raster.pixels.channels, out += count) {
        float level = (raster.value(pixel, bands[c]) - low) * gain;
        if (blends) {
          const float opacity =
              clamp_level(raster.value(pixel, raster.bands()) / raster.opaque(), 1);
          level = clamp_level(level, 255) * (raster.alpha == Alpha::straight ? opacity : 1) +
                  *options.background * (1 - opacity);
        }
        *out = static_cast<uint8_t>(clamp_level(level + 0.5F, 255));
      }
    }
  }
  return target.view();
}

}  // namespace ferry::detail
