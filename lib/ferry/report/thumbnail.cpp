#include <ferry/report/thumbnail.h>

#include <algorithm>

#include <ferry/data/record_pixels.h>
#include <ferry/image/resize.h>

namespace ferry::report {

Image thumbnail(const Dataset& samples, uint32_t sample, const DecodeOptions& decoding) {
  Record record;
  samples.read(sample, record);
  ImageDecoder decoder(decoding);
  Image picture;
  const ImageView image =
      as_picture(detail::decode_record(decoder, record, at_least(2 * kThumbnailSide)), picture);
  const int side = std::max(image.size.width, image.size.height);
  const auto fitted = [&](int length) {
    return std::max(1, length * std::min(side, kThumbnailSide) / side);
  };
  const Size size{fitted(image.size.width), fitted(image.size.height)};
  Image small;
  resample(image, stretch(image.size, size), size, small.reshape(size, image.channels));
  return small;
}

}  // namespace ferry::report
