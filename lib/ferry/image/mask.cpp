#include <ferry/image/mask.h>

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include <ferry/base/error.h>
#include <ferry/image/decode.h>
#include <ferry/image/detail/codecs.h>

namespace ferry {
namespace {

// A float holds every whole number up to here.
constexpr float kLargestMaskValue = 1 << 24;

// Negative labels, such as -1 and -100, mean void, and so do pixels without data.
uint32_t label_of(float value) {
  if (std::isnan(value) || (value < 0 && value == std::floor(value))) return 255;
  if (value == std::floor(value) && value <= kLargestMaskValue) return static_cast<uint32_t>(value);
  throw InputError(fmt::format("has the value {}, but a label is a whole number up to {:.0f}",
                               value, kLargestMaskValue));
}

// `value_of` is given each pixel.
template <class Read>
void fill_values(ImageView pixels, Mask& mask, const Read& value_of) {
  mask.size = pixels.size;
  mask.values.resize(pixels.size.area());
  uint32_t* out = mask.values.data();
  for (int y = 0; y < pixels.size.height; ++y) {
    const uint8_t* pixel = pixels.row(y);
    for (int x = 0; x < pixels.size.width; ++x, pixel += pixels.channels) *out++ = value_of(pixel);
  }
}

void fill_mask(const detail::Raster& raster, MaskPart part, Mask& mask) {
  mask.palette.clear();
  mask.lossy = false;
  mask.was_turned = raster.orientation != 1;
  mask.has_colours = part != MaskPart::alpha && raster.bands() >= 3;
  const auto byte_of = [&](const uint8_t* pixel, int channel) -> uint32_t {
    if (raster.depth == detail::Depth::u8) return pixel[channel];
    const uint32_t value = label_of(raster.value(pixel, channel));
    return raster.depth == detail::Depth::u16 ? value >> 8 : std::min(value, 255U);
  };
  const ImageView& pixels = raster.pixels;
  if (part == MaskPart::alpha) {
    if (raster.alpha == detail::Alpha::none) throw InputError("it has no alpha");
    return fill_values(pixels, mask, [&](auto pixel) { return byte_of(pixel, raster.bands()); });
  }
  for (const auto [red, green, blue, opacity] : raster.palette) {
    mask.palette.push_back(red << 16 | green << 8 | blue);
  }
  if (mask.has_colours) {
    fill_values(pixels, mask, [&](auto pixel) {
      return byte_of(pixel, 0) << 16 | byte_of(pixel, 1) << 8 | byte_of(pixel, 2);
    });
  } else if (raster.depth == detail::Depth::u8) {
    fill_values(pixels, mask, [](auto pixel) { return *pixel; });
  } else {
    fill_values(pixels, mask, [&](auto pixel) { return label_of(raster.value(pixel, 0)); });
  }
}

}  // namespace

std::array<uint8_t, 3> class_colour(int index) {
  std::array<uint8_t, 3> colour{};
  for (int bit = 0; bit < 9; ++bit) colour[bit % 3] |= (index >> bit & 1) << (7 - bit / 3);
  return colour;
}

void adopt_mask(ImageView pixels, Mask& mask) {
  fill_mask(detail::Raster::of_bytes(pixels), MaskPart::values, mask);
}

void decode_mask(std::span<const uint8_t> file, Mask& mask, MaskPart part) {
  if (detail::is_jpeg(file)) {
    ImageDecoder decoder({.channels = part == MaskPart::colours ? 3 : 1});
    fill_mask(detail::Raster::of_bytes(decoder.decode(file)), part, mask);
    mask.lossy = true;
    mask.was_turned = read_image_header(file).orientation != 1;
    return;
  }
  Image storage;
  Image coloured;
  Image turned;
  detail::Raster raster = detail::codec_for(file).read(file, storage);
  if (part == MaskPart::alpha) raster = without_palette(std::move(raster), coloured);
  raster.pixels = turn_upright(raster.pixels, raster.orientation, turned);
  fill_mask(raster, part, mask);
}

}  // namespace ferry
