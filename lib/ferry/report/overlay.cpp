#include <ferry/report/overlay.h>

#include <algorithm>
#include <cmath>

#include <ferry/image/encode.h>

namespace ferry::report {

std::array<uint8_t, 3> overlay_colour(int64_t index) {
  if (index == 0) return {16, 20, 36};
  // The golden ratio spreads any number of hues evenly; those that come close differ in lightness.
  const double hue = 6 * std::fmod(0.381966 * static_cast<double>(index - 1), 1);
  const double floor = index % 3 == 0 ? 0.5 : 0;
  const double ceiling = index % 3 == 2 ? 0.75 : 1;
  const auto level = [&](double own_hue) {
    const double distance = std::abs(std::remainder(hue - own_hue, 6));
    return static_cast<uint8_t>(255 *
                                std::lerp(floor, ceiling, std::clamp(2 - distance, 0.0, 1.0)));
  };
  return {level(0), level(2), level(4)};
}

std::string overlay_png(ImageView image, std::span<const uint8_t> classes) {
  std::array<std::array<uint8_t, 3>, kUnlabelled> colours{};
  for (size_t index = 0; index < colours.size(); ++index) colours[index] = overlay_colour(index);
  Image tinted;
  uint8_t* pixel = tinted.reshape(image.size, 3);
  image.copy_to(pixel);
  for (const uint8_t index : classes) {
    for (int channel = 0; channel < 3; ++channel, ++pixel) {
      if (index != kUnlabelled) *pixel = (*pixel + colours[index][channel]) / 2;
    }
  }
  return encode_png(tinted.view());
}

}  // namespace ferry::report
