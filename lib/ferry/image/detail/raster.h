// An image as its file has it, and the step from there to bytes.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <vector>

#include <ferry/image/decode.h>

namespace ferry::detail {

// Red, green, blue and opacity.
using Palette = std::vector<std::array<uint8_t, 4>>;

// Each enumerator is the size of a value. Signed and 32-bit integers become floats.
enum class Depth { u8 = 1, u16 = 2, f32 = 4 };

// Whether the last channel is opacity.
enum class Alpha { none, straight, premultiplied };

struct Raster {
  static Raster of_bytes(ImageView pixels) { return {pixels, pixels.channels}; }

  // Its `channels` counts the bytes of a pixel.
  ImageView pixels;
  int channels = 0;
  Depth depth = Depth::u8;
  Alpha alpha = Alpha::none;
  int orientation = 1;
  // If it is not empty, the one channel holds indices into it.
  Palette palette;

  // Makes room in `storage` for the values, and returns their address.
  uint8_t* allocate(Size size, Image& storage);

  int bands() const { return channels - (alpha == Alpha::none ? 0 : 1); }
  float opaque() const { return depth == Depth::u8 ? 255.0F : depth == Depth::u16 ? 65'535.0F : 1; }

  float value(const uint8_t* pixel, int channel) const {
    if (depth == Depth::u8) return pixel[channel];
    return depth == Depth::u16 ? load<uint16_t>(pixel, channel) : load<float>(pixel, channel);
  }

 private:
  template <class Value>
  static float load(const uint8_t* pixel, int channel) {
    Value value;
    std::memcpy(&value, pixel + channel * sizeof value, sizeof value);
    return value;
  }
};

// Replaces indices by their colours.
Raster without_palette(Raster raster, Image& target);

// Picks the bands, scales them to bytes and fills in the background. If 1 or 3 channels are wanted,
// it may return either.
ImageView to_bytes(const Raster& raster, const DecodeOptions& options, Image& target);

}  // namespace ferry::detail
