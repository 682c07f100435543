// Whether two images show the same picture, at another size or quality. Three tests follow each
// other, each stricter and slower than the last: the hash, the sketch, and the pixels.
#pragma once

#include <array>
#include <cstdint>

#include <ferry/image/image.h>

namespace ferry::check {

struct Sketch {
  static constexpr int kSide = 16;

  // The signs of the lowest frequencies. Copies differ in few bits.
  uint64_t hash = 0;
  std::array<uint8_t, size_t{kSide} * kSide> grey{};
};

Sketch sketch_of(ImageView image);

// Returns up to 1, and 0 if either is even.
double correlation(const Sketch& first, const Sketch& second);

// Both images need sides of at least kSmallestCompared.
bool show_same_picture(ImageView first, ImageView second);

// Below this, different digits or icons look as alike as copies do.
constexpr int kSmallestCompared = 48;

}  // namespace ferry::check
