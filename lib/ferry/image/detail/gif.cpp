#include <gif_lib.h>

#include <algorithm>
#include <memory>
#include <string>

#include <ferry/base/error.h>
#include <ferry/image/detail/codecs.h>

namespace ferry::detail {
namespace {

class GifFile {
 public:
  explicit GifFile(Bytes file) : rest_(file) {
    int error = 0;
    gif_.reset(DGifOpen(this, take, &error));
    if (!gif_) fail(error);
    if (!find_frame()) throw InputError("a GIF with no picture");
    const GifImageDesc& frame = gif_->Image;
    checked_image_size(frame.Width, frame.Height);
    size_ = checked_image_size(std::max(gif_->SWidth, frame.Left + frame.Width),
                               std::max(gif_->SHeight, frame.Top + frame.Height));
  }
  GifFile(const GifFile&) = delete;
  GifFile& operator=(const GifFile&) = delete;

  ImageHeader header() const { return {size_}; }

  Raster read(Image& storage) {
    const GifImageDesc& frame = gif_->Image;
    Raster raster{.channels = 1, .palette = palette()};
    uint8_t* indices = raster.allocate(size_, storage);
    std::fill_n(indices, size_.area(), std::max(transparent_, 0));
    const auto read_rows = [&](int first, int step) {
      for (int y = first; y < frame.Height; y += step) {
        uint8_t* row = indices + int64_t{frame.Top + y} * size_.width + frame.Left;
        check(DGifGetLine(gif_.get(), row, frame.Width));
      }
    };
    read_rows(0, frame.Interlace ? 8 : 1);
    for (int step = 8; frame.Interlace && step > 1; step /= 2) read_rows(step / 2, step);
    // Some files end without the closing byte.
    if (!rest_.empty() && find_frame()) {
      throw InputError("an animated GIF, which has no single picture");
    }
    return raster;
  }

 private:
  struct Closer {
    void operator()(GifFileType* gif) const { DGifCloseFile(gif, nullptr); }
  };

  static int take(GifFileType* gif, GifByteType* target, int wanted) {
    Bytes& rest = static_cast<GifFile*>(gif->UserData)->rest_;
    const auto count = std::min<size_t>(wanted, rest.size());
    std::copy_n(rest.data(), count, target);
    rest = rest.subspan(count);
    return static_cast<int>(count);
  }

  [[noreturn]] static void fail(int error) {
    const char* text = GifErrorString(error);
    throw InputError(std::string("a damaged GIF: ") + (text == nullptr ? "unknown error" : text));
  }

  void check(int result) const {
    if (result != GIF_OK) fail(gif_->Error);
  }

  // Reads up to the pixels of the next frame. Returns false at the end of the file.
  bool find_frame() {
    for (GifRecordType record = UNDEFINED_RECORD_TYPE; record != IMAGE_DESC_RECORD_TYPE;) {
      check(DGifGetRecordType(gif_.get(), &record));
      if (record == TERMINATE_RECORD_TYPE) return false;
      if (record == EXTENSION_RECORD_TYPE) read_extension();
    }
    check(DGifGetImageDesc(gif_.get()));
    return true;
  }

  void read_extension() {
    int code = 0;
    GifByteType* block = nullptr;
    check(DGifGetExtension(gif_.get(), &code, &block));
    GraphicsControlBlock control{};
    if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr &&
        DGifExtensionToGCB(block[0], block + 1, &control) == GIF_OK) {
      transparent_ = control.TransparentColor;
    }
    while (block != nullptr) check(DGifGetExtensionNext(gif_.get(), &block));
  }

  Palette palette() const {
    const ColorMapObject* table =
        gif_->Image.ColorMap != nullptr ? gif_->Image.ColorMap : gif_->SColorMap;
    Palette palette;
    for (int index = 0; table != nullptr && index < table->ColorCount; ++index) {
      const auto [red, green, blue] = table->Colors[index];
      palette.push_back({red, green, blue, index == transparent_ ? uint8_t{0} : uint8_t{255}});
    }
    return palette;
  }

  Bytes rest_;
  std::unique_ptr<GifFileType, Closer> gif_;
  Size size_;
  int transparent_ = NO_TRANSPARENT_COLOR;
};

}  // namespace

const Codec kGifCodec{[](Bytes file) { return GifFile(file).header(); },
                      [](Bytes file, Image& storage) { return GifFile(file).read(storage); }};

}  // namespace ferry::detail
