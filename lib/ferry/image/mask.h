// Segmentation masks, as their files have them.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include <ferry/image/image.h>

namespace ferry {

// 0xRRGGBB.
using Colour = uint32_t;

constexpr Colour grey_colour(uint32_t level) { return level * 0x010101; }

// Pascal VOC's colour for a class; black for the first.
std::array<uint8_t, 3> class_colour(int index);

struct Mask {
  Size size;
  // Row after row, upright: grey values of up to 24 bits, palette indices, or else Colours.
  std::vector<uint32_t> values;
  bool has_colours = false;
  // Empty unless the values are indices into it.
  std::vector<Colour> palette;
  bool lossy = false;
  // Whether its file has an EXIF orientation of its own.
  bool was_turned = false;
};

enum class MaskPart {
  // As stored, but a JPEG in grey.
  values,
  // As stored, a JPEG too.
  colours,
  // The opacity, from 0 to 255.
  alpha,
};

// These reuse the mask's memory. An unreadable file is an InputError.
void decode_mask(std::span<const uint8_t> file, Mask& mask, MaskPart part = MaskPart::values);
void adopt_mask(ImageView pixels, Mask& mask);

}  // namespace ferry
