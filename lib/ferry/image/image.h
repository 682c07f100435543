#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <ferry/image/filter.h>

namespace ferry {

struct Size {
  int width = 0;
  int height = 0;

  int64_t area() const { return int64_t{width} * height; }
  bool operator==(const Size&) const = default;
};

struct Rect {
  int x = 0;
  int y = 0;
  int width = 0;
  int height = 0;

  static Rect whole(Size size) { return {0, 0, size.width, size.height}; }
  Size size() const { return {width, height}; }
  bool operator==(const Rect&) const = default;
};

// The bytes of one pixel: the image's channels, and then the mask's class if there is a mask.
struct PixelFormat {
  int channels = 3;
  bool has_mask = false;

  int bytes() const { return channels + (has_mask ? 1 : 0); }
};

// Pixels that someone else owns, their channels interleaved.
struct ImageView {
  const uint8_t* pixels = nullptr;
  Size size;
  int channels = 0;
  // Bytes from one row to the next.
  size_t stride = 0;

  static ImageView packed(const uint8_t* pixels, Size size, int channels) {
    return {pixels, size, channels, static_cast<size_t>(size.width) * channels};
  }

  size_t row_bytes() const { return static_cast<size_t>(size.width) * channels; }
  size_t packed_bytes() const { return row_bytes() * size.height; }
  const uint8_t* row(int y) const { return pixels + y * stride; }
  ImageView part(Rect rect) const {
    return {row(rect.y) + rect.x * channels, rect.size(), channels, stride};
  }

  // Fills packed_bytes() at `target`.
  void copy_to(uint8_t* target) const;
};

// Packed pixels. Its memory is reused for the next image, unless a huge one left far too much.
class Image {
 public:
  // The pixels are left undefined.
  uint8_t* reshape(Size size, int channels);
  ImageView view() const { return ImageView::packed(bytes_.data(), size_, channels_); }

 private:
  std::vector<uint8_t> bytes_;
  Size size_;
  int channels_ = 0;
};

// Converts to grey or RGB, as PIL does. Of three or more bands, the first three count as RGB; of
// two, the first counts as grey.
ImageView convert_channels(ImageView source, int channels, Image& target);

inline ImageView as_picture(ImageView bands, Image& target) {
  return convert_channels(bands, bands.channels >= 3 ? 3 : 1, target);
}

}  // namespace ferry
