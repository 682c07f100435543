#include <png.h>

#include <bit>
#include <cstring>
#include <string>

#include <ferry/base/error.h>
#include <ferry/image/detail/codecs.h>
#include <ferry/image/detail/exif.h>
#include <ferry/image/encode.h>

namespace ferry {
namespace {

[[noreturn]] void throw_png_error(png_structp /*png*/, png_const_charp message) {
  throw InputError(std::string("a damaged PNG: ") + message);
}

void ignore_warning(png_structp /*png*/, png_const_charp /*message*/) {}

void take_bytes(png_structp png, png_bytep target, size_t count) {
  auto& rest = *static_cast<detail::Bytes*>(png_get_io_ptr(png));
  if (count > rest.size()) throw InputError("a PNG that is cut short");
  std::memcpy(target, rest.data(), count);
  rest = rest.subspan(count);
}

// libpng skips the chunk that announces an animation.
bool is_animated(detail::Bytes file) {
  for (uint64_t chunk = 8; chunk + 12 <= file.size();
       chunk += uint64_t{12} + detail::number_at(file, chunk, 4, true)) {
    if (std::memcmp(&file[chunk + 4], "IDAT", 4) == 0) break;
    if (std::memcmp(&file[chunk + 4], "acTL", 4) == 0) {
      return detail::number_at(file, chunk + 8, 4, true) > 1;
    }
  }
  return false;
}

class PngFile {
 public:
  explicit PngFile(detail::Bytes file) : PngFile() {
    if (info_ == nullptr) throw std::bad_alloc();
    if (is_animated(file)) throw InputError("an animated PNG, which has no single picture");
    rest_ = file;
    png_set_read_fn(png_, &rest_, take_bytes);
    png_read_info(png_, info_);
  }
  ~PngFile() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngFile(const PngFile&) = delete;
  PngFile& operator=(const PngFile&) = delete;

  ImageHeader header() const {
    png_bytep exif = nullptr;
    png_uint_32 exif_bytes = 0;
    png_get_eXIf_1(png_, info_, &exif_bytes, &exif);
    return {detail::checked_image_size(png_get_image_width(png_, info_),
                                       png_get_image_height(png_, info_)),
            detail::exif_orientation({exif, exif_bytes})};
  }

  detail::Raster read(Image& storage) {
    const auto [size, orientation] = header();
    detail::Raster raster{.orientation = orientation, .palette = palette()};
    raster.palette.empty() ? png_set_expand(png_) : png_set_packing(png_);
    if constexpr (std::endian::native == std::endian::little) png_set_swap(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);

    raster.channels = png_get_channels(png_, info_);
    if (png_get_bit_depth(png_, info_) == 16) raster.depth = detail::Depth::u16;
    if (raster.channels % 2 == 0) raster.alpha = detail::Alpha::straight;
    uint8_t* values = raster.allocate(size, storage);
    for (int pass = 0; pass < passes; ++pass) {
      for (int y = 0; y < size.height; ++y) {
        png_read_row(png_, values + y * raster.pixels.stride, nullptr);
      }
    }
    return raster;
  }

 private:
  // Once this has run, the destructor runs too if the other constructor throws.
  PngFile() = default;

  detail::Palette palette() const {
    if (png_get_color_type(png_, info_) != PNG_COLOR_TYPE_PALETTE) return {};
    png_colorp colours = nullptr;
    png_bytep opacities = nullptr;
    int count = 0;
    int transparent = 0;
    png_get_PLTE(png_, info_, &colours, &count);
    png_get_tRNS(png_, info_, &opacities, &transparent, nullptr);
    detail::Palette palette(count);
    for (int index = 0; index < count; ++index) {
      const auto [red, green, blue] = colours[index];
      palette[index] = {red, green, blue, index < transparent ? opacities[index] : uint8_t{255}};
    }
    return palette;
  }

  png_structp png_ =
      png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, throw_png_error, ignore_warning);
  png_infop info_ = png_create_info_struct(png_);
  detail::Bytes rest_;
};

}  // namespace

const detail::Codec detail::kPngCodec{
    [](Bytes file) { return PngFile(file).header(); },
    [](Bytes file, Image& storage) { return PngFile(file).read(storage); }};

std::string encode_png(ImageView image) {
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  png.width = image.size.width;
  png.height = image.size.height;
  png.format = image.channels == 1 ? PNG_FORMAT_GRAY : PNG_FORMAT_RGB;
  png_alloc_size_t bytes = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string file(bytes, '\0');
  if (png_image_write_to_memory(&png, file.data(), &bytes, 0, image.pixels,
                                static_cast<png_int_32>(image.stride), nullptr) == 0) {
    throw Error(std::string("cannot encode a PNG: ") + png.message);
  }
  file.resize(bytes);
  return file;
}

}  // namespace ferry
