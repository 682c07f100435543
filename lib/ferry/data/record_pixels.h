#pragma once

#include <ferry/base/error.h>
#include <ferry/data/dataset.h>
#include <ferry/image/decode.h>

namespace ferry::detail {

inline ImageView raw_pixels(const Record& record) {
  const auto [height, width, channels] = *record.raw;
  const auto pixels = ImageView::packed(record.bytes.data(), {width, height}, channels);
  if (height < 1 || width < 1 || channels < 1 || channels > kMaxChannels ||
      pixels.packed_bytes() != record.bytes.size()) {
    throw InputError("its bytes do not match its stated shape");
  }
  return pixels;
}

inline ImageHeader header_of(const Record& record) {
  return record.raw ? ImageHeader{raw_pixels(record).size} : read_image_header(record.bytes);
}

inline ImageView decode_record(ImageDecoder& decoder, const Record& record,
                               const ImageDecoder::Choose& choose) {
  return record.raw ? decoder.adopt(raw_pixels(record), choose)
                    : decoder.decode(record.bytes, choose);
}

}  // namespace ferry::detail
