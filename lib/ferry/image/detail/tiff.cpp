#include <fmt/core.h>
#include <tiffio.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string>

#include <ferry/base/error.h>
#include <ferry/image/detail/codecs.h>

namespace ferry::detail {
namespace {

// GDAL's tag for the value of pixels that have no data.
constexpr uint32_t kNoDataTag = 42'113;
constexpr int kMaxTiffDirectories = 64;

class TiffFile {
 public:
  explicit TiffFile(Bytes file) : file_(file) {
    const auto write = [](thandle_t, void*, tmsize_t) { return tmsize_t{-1}; };
    const auto close = [](thandle_t) { return 0; };
    const auto size = [](thandle_t self) -> toff_t { return of(self).file_.size(); };
#if TIFFLIB_VERSION >= 20221213
    const std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)> options(
        TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), note_error, this);
    TIFFOpenOptionsSetWarningHandlerExtR(
        options.get(), [](TIFF*, void*, const char*, const char*, va_list) { return 1; }, nullptr);
    tiff_.reset(TIFFClientOpenExt("file", "rm", this, read, write, seek, close, size, nullptr,
                                  nullptr, options.get()));
#else
    // Before version 4.5, the whole process shares libtiff's handlers.
    [[maybe_unused]] static const auto printers =
        std::pair(TIFFSetErrorHandler(nullptr), TIFFSetWarningHandler(nullptr));
    tiff_.reset(
        TIFFClientOpen("file", "rm", this, read, write, seek, close, size, nullptr, nullptr));
#endif
    if (!tiff_) fail();
  }
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  TIFF* get() const { return tiff_.get(); }

  template <class Value>
  Value tag(uint32_t number, Value value = 0) const {
    TIFFGetFieldDefaulted(get(), number, &value);
    return value;
  }

  ImageHeader header() const {
    return {
        checked_image_size(tag<uint32_t>(TIFFTAG_IMAGEWIDTH), tag<uint32_t>(TIFFTAG_IMAGELENGTH)),
        tag<uint16_t>(TIFFTAG_ORIENTATION, 1)};
  }

  [[noreturn]] void fail() const {
    throw InputError("a damaged TIFF" + (error_.empty() ? "" : ": " + error_));
  }

 private:
  static TiffFile& of(thandle_t self) { return *static_cast<TiffFile*>(self); }

  static tmsize_t read(thandle_t self, void* target, tmsize_t wanted) {
    TiffFile& source = of(self);
    const Bytes rest = source.file_.subspan(std::min<toff_t>(source.at_, source.file_.size()));
    const auto count = std::min<tmsize_t>(wanted, std::ssize(rest));
    std::copy_n(rest.data(), count, static_cast<uint8_t*>(target));
    source.at_ += count;
    return count;
  }

  static toff_t seek(thandle_t self, toff_t offset, int from) {
    TiffFile& source = of(self);
    if (from != SEEK_SET) offset += from == SEEK_CUR ? source.at_ : source.file_.size();
    return source.at_ = offset;
  }

  [[maybe_unused]] static int note_error(TIFF* /*tiff*/, void* self, const char* /*module*/,
                                         const char* format, va_list values) {
    char text[200];
    std::vsnprintf(text, sizeof text, format, values);
    of(self).error_ = text;
    return 1;
  }

  Bytes file_;
  toff_t at_ = 0;
  std::string error_;
  std::unique_ptr<TIFF, decltype(&TIFFClose)> tiff_{nullptr, TIFFClose};
};

// Overviews and masks may follow the image. Another page of its size may not.
void require_one_page(Bytes file, Size size) {
  const TiffFile tiff(file);
  for (int page = 1; page < kMaxTiffDirectories && TIFFReadDirectory(tiff.get()) == 1; ++page) {
    const auto kind = tiff.tag<uint32_t>(TIFFTAG_SUBFILETYPE);
    if ((kind & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) == 0 &&
        tiff.tag<uint32_t>(TIFFTAG_IMAGEWIDTH) >= static_cast<uint32_t>(size.width)) {
      throw InputError("a TIFF with several pages");
    }
  }
}

float no_data_value(TIFF* tiff) {
  const TIFFField* field = TIFFFindField(tiff, kNoDataTag, TIFF_ASCII);
  if (field == nullptr) return NAN;
  const char* text = nullptr;
  uint32_t length = 0;
  // Only libtiff's newer versions know the tag, and then they give no length.
  const bool is_counted = TIFFFieldPassCount(field) != 0;
  if ((is_counted ? TIFFGetField(tiff, kNoDataTag, &length, &text)
                  : TIFFGetField(tiff, kNoDataTag, &text)) == 0) {
    return NAN;
  }
  const std::string number = is_counted ? std::string(text, length) : text;
  return number.empty() ? NAN : std::strtof(number.c_str(), nullptr);
}

float half_to_float(uint16_t half) {
  const int exponent = half >> 10 & 31;
  const int fraction = half & 1023;
  const float size = exponent == 31 ? NAN
                     : exponent == 0
                         ? std::ldexp(static_cast<float>(fraction), -24)
                         : std::ldexp(static_cast<float>(1024 + fraction), exponent - 25);
  return half >> 15 != 0 ? -size : size;
}

// Turns the values in a row of a strip or tile into those of a Raster.
class Unpacker {
 public:
  Unpacker(const TiffFile& tiff, int photometric)
      : bits_(tiff.tag<uint16_t>(TIFFTAG_BITSPERSAMPLE)),
        format_(tiff.tag<uint16_t>(TIFFTAG_SAMPLEFORMAT)),
        is_index_(photometric == PHOTOMETRIC_PALETTE),
        // Deeper values are measurements, which Pillow and tifffile leave as they are too.
        inverts_(photometric == PHOTOMETRIC_MINISWHITE && bits_ <= 8),
        no_data_(no_data_value(tiff.get())) {
    const bool is_whole_bytes = bits_ == 8 || bits_ == 16 || bits_ == 32 || bits_ == 64;
    const bool is_known = format_ == SAMPLEFORMAT_UINT
                              ? is_whole_bytes || (bits_ >= 1 && bits_ < 16)
                              : is_whole_bytes && (format_ == SAMPLEFORMAT_INT ||
                                                   (format_ == SAMPLEFORMAT_IEEEFP && bits_ > 8));
    if (!is_known || (is_index_ && depth() != Depth::u8)) {
      throw InputError(
          fmt::format("a TIFF with {}-bit values of a kind that Ferry cannot read", bits_));
    }
  }

  Depth depth() const {
    if (format_ != SAMPLEFORMAT_UINT || bits_ > 16) return Depth::f32;
    return bits_ > 8 ? Depth::u16 : Depth::u8;
  }

  // Writes `count` values, `step` bytes apart.
  void unpack(const uint8_t* row, int64_t count, uint8_t* out, int step) const {
    const auto size = static_cast<int>(depth());
    if (depth() != Depth::f32 && bits_ == 8 * size && step == size && !inverts_) {
      std::memcpy(out, row, count * size);
      return;
    }
    for (int64_t at = 0; at < count; ++at, out += step) {
      if (depth() == Depth::f32) {
        float value = float_at(row, at);
        if (value == no_data_ || std::isinf(value)) value = NAN;
        std::memcpy(out, &value, sizeof value);
      } else if (const uint16_t value = integer_at(row, at); depth() == Depth::u16) {
        std::memcpy(out, &value, sizeof value);
      } else {
        const int level = is_index_ ? value : value * 255 / ((1 << bits_) - 1);
        *out = inverts_ ? 255 - level : level;
      }
    }
  }

 private:
  template <class Value>
  static Value load(const uint8_t* row, int64_t at) {
    Value value;
    std::memcpy(&value, row + at * sizeof value, sizeof value);
    return value;
  }

  uint16_t integer_at(const uint8_t* row, int64_t at) const {
    if (bits_ % 8 == 0) return bits_ == 8 ? row[at] : load<uint16_t>(row, at);
    int value = 0;
    for (int64_t bit = at * bits_; bit < (at + 1) * bits_; ++bit) {
      value = value << 1 | (row[bit / 8] >> (7 - bit % 8) & 1);
    }
    return value;
  }

  float float_at(const uint8_t* row, int64_t at) const {
    const auto as = [&](auto kind) { return static_cast<float>(load<decltype(kind)>(row, at)); };
    if (format_ == SAMPLEFORMAT_IEEEFP) {
      return bits_ == 16   ? half_to_float(load<uint16_t>(row, at))
             : bits_ == 32 ? as(0.0F)
                           : as(0.0);
    }
    if (format_ == SAMPLEFORMAT_UINT) return bits_ == 32 ? as(uint32_t{}) : as(uint64_t{});
    if (bits_ <= 16) return bits_ == 8 ? as(int8_t{}) : as(int16_t{});
    return bits_ == 32 ? as(int32_t{}) : as(int64_t{});
  }

  int bits_;
  int format_;
  bool is_index_;
  bool inverts_;
  float no_data_;
};

// A block is a strip or a tile, of all bands or of one.
void read_blocks(const TiffFile& tiff, const Unpacker& unpacker, const Raster& raster,
                 uint8_t* values) {
  TIFF* file = tiff.get();
  const auto [width, height] = raster.pixels.size;
  const bool tiled = TIFFIsTiled(file) != 0;
  const int64_t block_width = tiled ? tiff.tag<uint32_t>(TIFFTAG_TILEWIDTH) : width;
  const int64_t block_height =
      tiff.tag<uint32_t>(tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP);
  const int64_t row_bytes = tiled ? TIFFTileRowSize(file) : TIFFScanlineSize(file);
  const int64_t block_bytes = tiled ? TIFFTileSize(file) : TIFFStripSize(file);
  // A tile may be larger than a small image, and a value twice as large in the file.
  const auto most_bytes = static_cast<int64_t>(2 * raster.pixels.packed_bytes() + (256 << 20));
  if (std::min({block_width, block_height, row_bytes, block_bytes}) < 1 || block_bytes > most_bytes)
    tiff.fail();

  const bool planar = tiff.tag<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  const int value_bytes = static_cast<int>(raster.depth);
  std::vector<uint8_t> block(block_bytes);
  for (int plane = 0; plane < (planar ? raster.channels : 1); ++plane) {
    for (int64_t top = 0; top < height; top += block_height) {
      for (int64_t left = 0; left < width; left += block_width) {
        const int64_t rows = std::min(block_height, height - top);
        const int64_t got = tiled ? TIFFReadTile(file, block.data(), left, top, 0, plane)
                                  : TIFFReadEncodedStrip(file, TIFFComputeStrip(file, top, plane),
                                                         block.data(), -1);
        if (got < rows * row_bytes) tiff.fail();
        uint8_t* corner = values + top * raster.pixels.stride + left * raster.pixels.channels;
        for (int64_t row = 0; row < rows; ++row) {
          unpacker.unpack(&block[row * row_bytes],
                          std::min(block_width, width - left) * (planar ? 1 : raster.channels),
                          corner + row * raster.pixels.stride + plane * value_bytes,
                          planar ? raster.pixels.channels : value_bytes);
        }
      }
    }
  }
}

Palette tiff_palette(const TiffFile& tiff) {
  std::array<uint16_t*, 3> tables{};
  if (TIFFGetField(tiff.get(), TIFFTAG_COLORMAP, &tables[0], &tables[1], &tables[2]) == 0)
    tiff.fail();
  Palette palette(size_t{1} << tiff.tag<uint16_t>(TIFFTAG_BITSPERSAMPLE), {0, 0, 0, 255});
  // Some writers store 8-bit levels where the format has 16 bits.
  const bool is_wide = std::ranges::any_of(tables, [&](const uint16_t* table) {
    return *std::max_element(table, table + palette.size()) > 255;
  });
  for (size_t index = 0; index < palette.size(); ++index) {
    for (int c = 0; c < 3; ++c) palette[index][c] = tables[c][index] >> (is_wide ? 8 : 0);
  }
  return palette;
}

Alpha tiff_alpha(const TiffFile& tiff, int bands_without) {
  uint16_t count = 0;
  const uint16_t* kinds = nullptr;
  TIFFGetFieldDefaulted(tiff.get(), TIFFTAG_EXTRASAMPLES, &count, &kinds);
  if (count != 1 || tiff.tag<uint16_t>(TIFFTAG_SAMPLESPERPIXEL) != bands_without + 1)
    return Alpha::none;
  if (kinds[0] == EXTRASAMPLE_ASSOCALPHA) return Alpha::premultiplied;
  return kinds[0] == EXTRASAMPLE_UNASSALPHA ? Alpha::straight : Alpha::none;
}

// libtiff converts the other colour spaces, such as CMYK and Lab.
Raster read_as_rgb(const TiffFile& tiff, const ImageHeader& header, Image& storage) {
  const auto [width, height] = header.size;
  char problem[1024] = "";
  if (TIFFRGBAImageOK(tiff.get(), problem) == 0) {
    throw InputError("a TIFF in a colour space that Ferry cannot read");
  }
  std::vector<uint32_t> colours(header.size.area());
  if (TIFFReadRGBAImageOriented(tiff.get(), width, height, colours.data(), header.orientation, 1) ==
      0) {
    tiff.fail();
  }
  Raster raster{.channels = 3, .orientation = header.orientation};
  uint8_t* out = raster.allocate(header.size, storage);
  for (const uint32_t colour : colours) {
    for (const int shift : {0, 8, 16}) *out++ = colour >> shift;
  }
  return raster;
}

Raster read_tiff(Bytes file, Image& storage) {
  const TiffFile tiff(file);
  const ImageHeader header = tiff.header();
  if (TIFFLastDirectory(tiff.get()) == 0) require_one_page(file, header.size);
  const int photometric = tiff.tag<uint16_t>(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
  if (photometric > PHOTOMETRIC_PALETTE) return read_as_rgb(tiff, header, storage);

  const Unpacker unpacker(tiff, photometric);
  Raster raster{.channels = tiff.tag<uint16_t>(TIFFTAG_SAMPLESPERPIXEL),
                .depth = unpacker.depth(),
                .alpha = tiff_alpha(tiff, photometric == PHOTOMETRIC_RGB ? 3 : 1),
                .orientation = header.orientation};
  if (photometric == PHOTOMETRIC_PALETTE) {
    if (raster.channels != 1) throw InputError("a TIFF with both a palette and further bands");
    raster.palette = tiff_palette(tiff);
  }
  uint8_t* values = raster.allocate(header.size, storage);
  read_blocks(tiff, unpacker, raster, values);
  return raster;
}

}  // namespace

const Codec kTiffCodec{[](Bytes file) { return TiffFile(file).header(); }, read_tiff};

}  // namespace ferry::detail
