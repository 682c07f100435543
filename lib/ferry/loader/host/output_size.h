#pragma once

#include <algorithm>
#include <cmath>

#include <ferry/image/image.h>
#include <ferry/loader/host/options.h>

namespace ferry {

// Returns the size of the model's inputs. `options` are fitted.
inline Size output_size(const LoaderOptions& options) {
  return {options.image_width.value_or(*options.image_size), *options.image_size};
}

// Returns where a letterbox puts the image. An odd pixel of padding goes to the right or the
// bottom.
inline Rect letterbox_region(Size image, Size output) {
  const double scale =
      std::min(1.0 * output.width / image.width, 1.0 * output.height / image.height);
  const auto scaled = [&](int length) {
    return std::max(1, static_cast<int>(std::nearbyint(length * scale)));
  };
  const Size size{scaled(image.width), scaled(image.height)};
  return {(output.width - size.width) / 2, (output.height - size.height) / 2, size.width,
          size.height};
}

}  // namespace ferry
