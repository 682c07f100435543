#include <ferry/image/decode.h>

#include <algorithm>
#include <numeric>

#include <ferry/image/detail/codecs.h>
#include <ferry/image/detail/orientation.h>
#include <ferry/image/resize.h>

namespace ferry {
namespace {

using detail::Bytes;
using detail::is_jpeg;
using detail::Orientation;
using detail::Raster;

constexpr int kMaxJpegReduction = 8;
constexpr int64_t kSampledValues = 1 << 16;

// The pixels of an image of `size` that `reduce` turns into `region`.
Rect before_reduction(Rect region, int factor, Size size) {
  const int x = region.x * factor;
  const int y = region.y * factor;
  return {x, y, std::min(region.width * factor, size.width - x),
          std::min(region.height * factor, size.height - y)};
}

}  // namespace

ImageView ImageDecoder::decode(Bytes file, const Choose& choose) {
  Orientation orientation(1);
  // What is left to do once the codec has done what it can.
  int reduction = 1;
  const auto stored_region = [&](Size size, int code) {
    orientation = Orientation(code);
    const Portion portion = choose(orientation.upright(size));
    reduction = portion.reduction;
    return orientation.stored(portion.region, reduced_size(size, reduction));
  };

  Raster raster;
  if (is_jpeg(file)) {
    const auto choose_stored = [&](const detail::JpegHeader& header) {
      const Rect region = stored_region(header.size, header.orientation);
      const int scaling = std::min(reduction, kMaxJpegReduction);
      reduction /= scaling;
      return detail::JpegPortion{
          scaling, before_reduction(region, reduction, reduced_size(header.size, scaling))};
    };
    raster = Raster::of_bytes(detail::read_jpeg(file, choose_stored, decoded_));
  } else {
    raster = detail::codec_for(file).read(file, decoded_);
    const Size size = raster.pixels.size;
    const Rect region = stored_region(size, raster.orientation);
    raster.pixels = raster.pixels.part(before_reduction(region, reduction, size));
  }
  const ImageView bytes =
      to_bytes(without_palette(std::move(raster), coloured_), options_, converted_);
  return with_channels(orientation.turn_upright(reduce(bytes, reduction, reduced_), upright_));
}

ImageView ImageDecoder::with_channels(ImageView pixels) {
  return convert_channels(pixels, options_.channels,
                          pixels.pixels == upright_.view().pixels ? reduced_ : upright_);
}

ImageView ImageDecoder::decode(Bytes file) { return decode(file, at_least(kMaxImageSide)); }

ImageView ImageDecoder::adopt(ImageView pixels, const Choose& choose) {
  detail::checked_image_size(pixels.size.width, pixels.size.height);
  const auto [reduction, region] = choose(pixels.size);
  pixels = pixels.part(before_reduction(region, reduction, pixels.size));
  const ImageView bytes = to_bytes(Raster::of_bytes(pixels), options_, converted_);
  return with_channels(reduce(bytes, reduction, reduced_));
}

ImageDecoder::Choose at_least(int side) {
  return [side](Size size) {
    int factor = 1;
    while (std::max(size.width, size.height) / (2 * factor) >= side) factor *= 2;
    return Portion{factor, Rect::whole(reduced_size(size, factor))};
  };
}

ImageHeader read_image_header(Bytes file) {
  if (is_jpeg(file)) return detail::read_jpeg_header(file);
  return detail::codec_for(file).header(file);
}

ImageView turn_upright(ImageView stored, int orientation, Image& target) {
  return Orientation(orientation).turn_upright(stored, target);
}

ImageFacts examine_image(Bytes file) {
  if (is_jpeg(file)) {
    const detail::JpegHeader header = detail::read_jpeg_header(file);
    return {header.upright_size(), header.colour ? 3 : 1};
  }
  Image storage;
  Image coloured;
  const Raster raster = without_palette(detail::codec_for(file).read(file, storage), coloured);
  const ImageView& pixels = raster.pixels;
  ImageFacts facts{.size = Orientation(raster.orientation).upright(pixels.size),
                   .bands = raster.bands(),
                   .is_deep = raster.depth != detail::Depth::u8,
                   .is_float = raster.depth == detail::Depth::f32};
  if (raster.alpha != detail::Alpha::none) facts.opaque = raster.opaque();
  if (!facts.is_deep && !facts.opaque) return facts;
  // The step shares no factor with the width, so that the samples do not line up in a few columns.
  int64_t step = pixels.size.area() * raster.channels / kSampledValues + 1;
  while (std::gcd(step, pixels.size.width) > 1) ++step;
  for (int64_t at = 0; at < pixels.size.area(); at += step) {
    for (int c = 0; c < raster.channels; ++c) {
      facts.samples.push_back(raster.value(pixels.pixels + at * pixels.channels, c));
    }
  }
  return facts;
}

}  // namespace ferry
