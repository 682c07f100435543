// From an image file's bytes to upright pixels. The format is told from the content. Whatever is
// wrong with one file is an InputError that says what, for the caller to add the file's name.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <ferry/image/image.h>

namespace ferry {

// Larger images are refused from their headers.
constexpr int64_t kMaxImagePixels = 200'000'000;
constexpr int kMaxImageSide = 65'535;

struct DecodeOptions {
  // 1 is grey, and 3 is colour. Any other number takes that many bands, and alpha counts as one.
  int channels = 3;
  // For images of more than 8 bits: the values that become 0 and 255, for all channels or for each.
  std::vector<std::array<double, 2>> ranges{{0, 65'535}};
  // The grey level that shows through transparent pixels. Without one, alpha is dropped.
  std::optional<uint8_t> background;
  // The band that each channel takes, from 0. If empty, they take the first bands.
  std::vector<int> bands;
};

struct ImageHeader {
  // As it is stored.
  Size size;
  // One of EXIF's eight ways to store a picture. 1 is upright.
  int orientation = 1;

  Size upright_size() const { return orientation >= 5 ? Size{size.height, size.width} : size; }
};

// How much of an image is wanted.
struct Portion {
  // A power of two that divides each side, rounding up.
  int reduction = 1;
  // Within the reduced image. Its pixels are the same as those of the whole.
  Rect region;
};

struct ImageFacts {
  Size size;
  // Without alpha.
  int bands = 1;
  // The value of an opaque pixel, if the image has alpha.
  std::optional<float> opaque;
  // Whether its values have more than 8 bits, and whether they are then more than 16-bit unsigned.
  bool is_deep = false;
  bool is_float = false;
  // Of an image that is deep or has alpha: every channel of pixels from all over it.
  std::vector<float> samples;

  int channels() const { return bands + (opaque ? 1 : 0); }
};

// Keeps its buffers from one image to the next, so each thread needs its own.
class ImageDecoder {
 public:
  // Is told the upright size once the header has been read.
  using Choose = std::function<Portion(Size)>;

  explicit ImageDecoder(DecodeOptions options = {}) : options_(std::move(options)) {}

  // The view lasts until the next call.
  ImageView decode(std::span<const uint8_t> file, const Choose& choose);
  ImageView decode(std::span<const uint8_t> file);
  // The same for pixels that need no decoding; the view may be of those.
  ImageView adopt(ImageView pixels, const Choose& choose);

 private:
  ImageView with_channels(ImageView pixels);

  DecodeOptions options_;
  Image decoded_;
  Image coloured_;
  Image converted_;
  Image reduced_;
  Image upright_;
};

// Chooses the whole image, reduced as far as leaves `side` pixels on its longer side.
ImageDecoder::Choose at_least(int side);

// Decodes no pixel.
ImageHeader read_image_header(std::span<const uint8_t> file);

ImageView turn_upright(ImageView stored, int orientation, Image& target);

ImageFacts examine_image(std::span<const uint8_t> file);

}  // namespace ferry
