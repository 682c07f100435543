// Masks drawn over their images.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>

#include <ferry/image/image.h>

namespace ferry::report {

// In place of a class, for a pixel that is ignored.
constexpr uint8_t kUnlabelled = 255;

// Bright and far from its neighbours'; but dark for class 0, which is mostly the background.
std::array<uint8_t, 3> overlay_colour(int64_t index);

// A PNG file of an RGB image, tinted by each pixel's class.
std::string overlay_png(ImageView image, std::span<const uint8_t> classes);

}  // namespace ferry::report
