// HEIC and AVIF.

#include <libheif/heif.h>

#include <memory>
#include <string>

#include <ferry/base/error.h>
#include <ferry/image/detail/codecs.h>

namespace ferry::detail {
namespace {

void check_heif(const heif_error& error) {
  if (error.code == heif_error_Ok) return;
  // Ubuntu packs each decoder apart from the library.
  const std::string message = error.message;
  const bool lacks_decoder = error.subcode == heif_suberror_Unsupported_codec ||
                             message.find("plugin") != std::string::npos;
  throw InputError("a HEIC or AVIF file that cannot be decoded: " + message +
                   (lacks_decoder ? " (install libheif-plugin-libde265 and -dav1d)" : ""));
}

// libheif turns the picture upright itself.
class HeifFile {
 public:
  explicit HeifFile(Bytes file) {
    check_heif(heif_context_read_from_memory_without_copy(context_.get(), file.data(), file.size(),
                                                          nullptr));
    heif_image_handle* handle = nullptr;
    check_heif(heif_context_get_primary_image_handle(context_.get(), &handle));
    handle_.reset(handle);
    size_ = checked_image_size(heif_image_handle_get_width(handle),
                               heif_image_handle_get_height(handle));
  }

  ImageHeader header() const { return {size_}; }

  Raster read(Image& storage) const {
    const bool has_alpha = heif_image_handle_has_alpha_channel(handle_.get()) != 0;
    heif_image* image = nullptr;
    check_heif(heif_decode_image(
        handle_.get(), &image, heif_colorspace_RGB,
        has_alpha ? heif_chroma_interleaved_RGBA : heif_chroma_interleaved_RGB, nullptr));
    const std::unique_ptr<heif_image, decltype(&heif_image_release)> owner(image,
                                                                           heif_image_release);
    Raster raster{.channels = has_alpha ? 4 : 3};
    if (has_alpha) {
      raster.alpha = heif_image_handle_is_premultiplied_alpha(handle_.get()) != 0
                         ? Alpha::premultiplied
                         : Alpha::straight;
    }
    const Size size = checked_image_size(heif_image_get_width(image, heif_channel_interleaved),
                                         heif_image_get_height(image, heif_channel_interleaved));
    int stride = 0;
    const uint8_t* rows = heif_image_get_plane_readonly(image, heif_channel_interleaved, &stride);
    ImageView{rows, size, raster.channels, static_cast<size_t>(stride)}.copy_to(
        raster.allocate(size, storage));
    return raster;
  }

 private:
  std::unique_ptr<heif_context, decltype(&heif_context_free)> context_{heif_context_alloc(),
                                                                       heif_context_free};
  std::unique_ptr<heif_image_handle, decltype(&heif_image_handle_release)> handle_{
      nullptr, heif_image_handle_release};
  Size size_;
};

}  // namespace

const Codec kHeifCodec{[](Bytes file) { return HeifFile(file).header(); },
                       [](Bytes file, Image& storage) { return HeifFile(file).read(storage); }};

}  // namespace ferry::detail
