// One reader for each family of formats, and what they share.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include <ferry/image/decode.h>
#include <ferry/image/detail/raster.h>

namespace ferry::detail {

using Bytes = std::span<const uint8_t>;

inline bool has_text(Bytes file, size_t offset, std::string_view text) {
  return offset + text.size() <= file.size() &&
         std::string_view(reinterpret_cast<const char*>(&file[offset]), text.size()) == text;
}

// Throws unless the size is within the stated limits.
Size checked_image_size(int64_t width, int64_t height);

// Reads whole images. JPEG has functions of its own, since it can be read in part.
struct Codec {
  ImageHeader (*header)(Bytes file);
  // A file with a palette gives its indices.
  Raster (*read)(Bytes file, Image& storage);
};

extern const Codec kPngCodec;
extern const Codec kTiffCodec;
extern const Codec kHeifCodec;
extern const Codec kGifCodec;
// BMP, WebP and PNM. Anything else is refused, by name where it is known.
extern const Codec kOpencvCodec;

const Codec& codec_for(Bytes file);

struct OtherHeader {
  const char* format;
  int64_t width;
  int64_t height;
  int orientation = 1;
  // Whether a fourth channel is opacity. In a BMP it is often only padding.
  bool may_have_alpha = false;
  Palette palette;
};

// Returns what must be known before OpenCV allocates anything.
OtherHeader read_other_header(Bytes file);

inline bool is_jpeg(Bytes file) { return has_text(file, 0, "\xFF\xD8"); }

struct JpegHeader : ImageHeader {
  bool colour = false;
};

JpegHeader read_jpeg_header(Bytes file);

struct JpegPortion {
  // 1, 2, 4 or 8.
  int reduction = 1;
  // Before any turning.
  Rect region;
};

// Grey or RGB, as the file is.
ImageView read_jpeg(Bytes file, const std::function<JpegPortion(const JpegHeader&)>& choose,
                    Image& storage);

}  // namespace ferry::detail
