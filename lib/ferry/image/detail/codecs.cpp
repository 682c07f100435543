#include <ferry/image/detail/codecs.h>

#include <fmt/core.h>

#include <algorithm>

#include <ferry/base/error.h>
#include <ferry/base/text.h>

namespace ferry::detail {

Size checked_image_size(int64_t width, int64_t height) {
  if (width <= 0 || height <= 0) throw InputError("an image whose header gives it no pixels");
  if (std::max(width, height) > kMaxImageSide || width * height > kMaxImagePixels) {
    throw InputError(fmt::format("{}x{} pixels, past the limit of {} in all and {} a side", width,
                                 height, human_count(kMaxImagePixels), human_count(kMaxImageSide)));
  }
  return {static_cast<int>(width), static_cast<int>(height)};
}

const Codec& codec_for(Bytes file) {
  if (has_text(file, 0, "\x89P")) return kPngCodec;
  if (has_text(file, 0, "II") || has_text(file, 0, "MM")) return kTiffCodec;
  if (has_text(file, 0, "GIF8")) return kGifCodec;
  return has_text(file, 4, "ftyp") ? kHeifCodec : kOpencvCodec;
}

}  // namespace ferry::detail
