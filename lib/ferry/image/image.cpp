#include <ferry/image/image.h>

#include <cstring>

namespace ferry {

void ImageView::copy_to(uint8_t* target) const {
  if (stride == row_bytes()) {
    std::memcpy(target, pixels, packed_bytes());
    return;
  }
  for (int y = 0; y < size.height; ++y) std::memcpy(target + y * row_bytes(), row(y), row_bytes());
}

uint8_t* Image::reshape(Size size, int channels) {
  size_ = size;
  channels_ = channels;
  const auto needed = static_cast<size_t>(size.area() * channels);
  constexpr size_t kMaxIdleBytes = 64 << 20;
  if (needed > bytes_.size() || needed + kMaxIdleBytes < bytes_.size()) {
    bytes_ = std::vector<uint8_t>(needed);
  }
  return bytes_.data();
}

ImageView convert_channels(ImageView source, int channels, Image& target) {
  if (source.channels == channels) return source;
  uint8_t* out = target.reshape(source.size, channels);
  const bool colour = source.channels >= 3;
  for (int y = 0; y < source.size.height; ++y) {
    const uint8_t* in = source.row(y);
    for (int x = 0; x < source.size.width; ++x, in += source.channels) {
      if (channels == 3) {
        for (int c = 0; c < 3; ++c) *out++ = in[colour ? c : 0];
      } else {
        *out++ = colour ? grey_of(in[0], in[1], in[2]) : in[0];
      }
    }
  }
  return target.view();
}

}  // namespace ferry
