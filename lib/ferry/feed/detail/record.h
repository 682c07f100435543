#pragma once

#include <ferry/base/error.h>
#include <ferry/data/dataset.h>
#include <ferry/image/decode.h>

namespace ferry::detail {

inline ImageView decode_record(ImageDecoder& decoder, const Record& record,
                               const ImageDecoder::Choose& choose) {
  if (!record.raw) return decoder.decode(record.bytes, choose);
  const auto [height, width, channels] = *record.raw;
  const auto pixels = ImageView::packed(record.bytes.data(), {width, height}, channels);
  if (channels < 1 || channels > 4 || pixels.packed_bytes() != record.bytes.size()) {
    throw InputError("its bytes do not match its stated shape");
  }
  return decoder.adopt(pixels, choose);
}

}  // namespace ferry::detail
