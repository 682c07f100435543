#include <ferry/image/detail/orientation.h>

#include <utility>

namespace ferry::detail {

Rect Orientation::stored(Rect upright, Size stored_size) const {
  Rect rect = transposed_ ? Rect{upright.y, upright.x, upright.height, upright.width} : upright;
  if (mirrored_x_) rect.x = stored_size.width - rect.x - rect.width;
  if (mirrored_y_) rect.y = stored_size.height - rect.y - rect.height;
  return rect;
}

ImageView Orientation::turn_upright(ImageView stored, Image& target) const {
  if (!transposed_ && !mirrored_x_ && !mirrored_y_) return stored;
  const int channels = stored.channels;
  const uint8_t* corner = stored.row(mirrored_y_ ? stored.size.height - 1 : 0) +
                          (mirrored_x_ ? stored.row_bytes() - channels : 0);
  ptrdiff_t step_x = mirrored_x_ ? -channels : channels;
  ptrdiff_t step_y = static_cast<ptrdiff_t>(stored.stride) * (mirrored_y_ ? -1 : 1);
  if (transposed_) std::swap(step_x, step_y);

  const Size size = upright(stored.size);
  uint8_t* out = target.reshape(size, channels);
  for (int y = 0; y < size.height; ++y) {
    for (int x = 0; x < size.width; ++x) {
      const uint8_t* pixel = corner + y * step_y + x * step_x;
      for (int c = 0; c < channels; ++c) *out++ = pixel[c];
    }
  }
  return target.view();
}

}  // namespace ferry::detail
