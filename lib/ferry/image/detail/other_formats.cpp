#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <string>

#include <ferry/base/error.h>
#include <ferry/base/locations.h>
#include <ferry/image/decode.h>
#include <ferry/image/detail/codecs.h>
#include <ferry/image/opencv/plugin.h>

namespace ferry::detail {
namespace {

struct Plugin {
  Plugin() {
    const auto file = installation_folder() / "lib/libferry_opencv.so";
    if (void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) {
      decode = reinterpret_cast<decltype(decode)>(dlsym(library, "ferry_opencv_decode"));
    }
    if (decode == nullptr) failure = dlerror();
  }

  decltype(&ferry_opencv_decode) decode = nullptr;
  std::string failure;
};

struct Destination {
  static uint8_t* allocate(void* context, int width, int height, int& channels, bool deep) {
    auto& self = *static_cast<Destination*>(context);
    if (int64_t{width} * height > kMaxImagePixels) return nullptr;
    if (channels == 4 && self.raster.alpha == Alpha::none) channels = 3;
    if (channels != 4) self.raster.alpha = Alpha::none;
    self.raster.channels = channels;
    self.raster.depth = deep ? Depth::u16 : Depth::u8;
    return self.raster.allocate({width, height}, self.storage);
  }

  Image& storage;
  Raster raster;
};

// OpenCV has looked up the colours, and a mask needs the indices. Each takes its colour's place.
void restore_indices(Raster& raster, const Palette& palette, Image& storage) {
  const Size size = raster.pixels.size;
  uint8_t* pixels = storage.reshape(size, 3);
  size_t index = 0;
  for (int64_t at = 0; at < size.area(); ++at) {
    const auto is_it = [&](auto colour) {
      return std::equal(&colour[0], &colour[3], pixels + 3 * at);
    };
    if (!is_it(palette[index])) {
      index = (std::ranges::find_if(palette, is_it) - palette.begin()) % palette.size();
    }
    pixels[at] = index;
  }
  raster = {.pixels = ImageView::packed(pixels, size, 1), .channels = 1, .palette = palette};
}

ImageHeader other_header(Bytes file) {
  const OtherHeader header = read_other_header(file);
  return {checked_image_size(header.width, header.height), header.orientation};
}

Raster read_other(Bytes file, Image& storage) {
  const OtherHeader header = read_other_header(file);
  checked_image_size(header.width, header.height);
  static const Plugin plugin;
  if (plugin.decode == nullptr) {
    // Not the file's fault, so it is not skipped as unreadable.
    throw Error(fmt::format("{} images need OpenCV: {}", header.format, plugin.failure),
                "convert them to PNG; or, in a source build, install libopencv-imgcodecs-dev and "
                "run `./run build`");
  }
  Destination destination{storage,
                          {.alpha = header.may_have_alpha ? Alpha::straight : Alpha::none,
                           .orientation = header.orientation}};
  if (const char* problem =
          plugin.decode(file.data(), file.size(), Destination::allocate, &destination)) {
    throw InputError(fmt::format("a {} that is {}", header.format, problem));
  }
  if (!header.palette.empty() && destination.raster.channels == 3) {
    restore_indices(destination.raster, header.palette, storage);
  }
  return destination.raster;
}

}  // namespace

const Codec kOpencvCodec{other_header, read_other};

}  // namespace ferry::detail
