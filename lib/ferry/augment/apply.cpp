#include <ferry/augment/apply.h>

#include <array>

#include <ferry/image/resize.h>

namespace ferry {
namespace {

template <int Channels>
void apply_one(const PixelOp& op, const uint8_t* source, Size size, uint8_t* target) {
  std::array<uint8_t, size_t{Channels} * kLevels> tables{};
  for (int c = 0; c < Channels && op.needs_histogram(); ++c) {
    std::array<uint32_t, kLevels> histogram{};
    for (int i = 0; i < size.area(); ++i) {
      ++histogram[histogram_level<Channels>(op, source + i * Channels, c)];
    }
    make_table(op, histogram.data(), &tables[c * kLevels]);
  }
  for (int y = 0; y < size.height; ++y) {
    for (int x = 0; x < size.width; ++x, target += Channels) {
      apply_op<Channels>(op, tables.data(), source, size.width, size.height, x, y, target);
    }
  }
}

}  // namespace

void apply_ops(const PixelOps& ops, uint8_t* image, Size size, int channels) {
  if (ops.count > 0 && channels != 1 && channels != 3) {
    std::vector<uint8_t> band(size.area());
    for (int c = 0; c < channels; ++c) {
      for (size_t at = 0; at < band.size(); ++at) band[at] = image[at * channels + c];
      apply_ops(ops, band.data(), size, 1);
      for (size_t at = 0; at < band.size(); ++at) image[at * channels + c] = band[at];
    }
    return;
  }
  std::vector<uint8_t> source;
  for (int i = 0; i < ops.count; ++i) {
    source.assign(image, image + size.area() * channels);
    (channels == 1 ? apply_one<1> : apply_one<3>)(ops.ops[i], source.data(), size, image);
  }
}

void render(ImageView source, const Mapping& mapping, const PixelOps& ops, Size size,
            uint8_t* image, uint8_t* mask) {
  if (mask == nullptr) {
    resample(source, mapping, size, image);
    apply_ops(ops, image, size, source.channels);
    return;
  }
  const int channels = source.channels - 1;
  std::vector<uint8_t> both(size.area() * source.channels);
  resample(source, mapping, size, both.data(), /*has_mask=*/true);
  const auto at = [&](int x, int y) {
    return &both[(int64_t{y} * size.width + x) * source.channels];
  };
  uint8_t* out = image;
  for (int y = 0; y < size.height; ++y) {
    for (int x = 0; x < size.width; ++x) {
      for (int c = 0; c < channels; ++c) *out++ = at(x, y)[c];
      int from_x = x;
      int from_y = y;
      *mask++ = unwarp(ops, size.width, size.height, from_x, from_y) ? at(from_x, from_y)[channels]
                                                                     : kVoid;
    }
  }
  apply_ops(ops, image, size, channels);
}

PixelScaling make_normalization(const std::vector<double>& mean,
                                const std::vector<double>& deviation) {
  PixelScaling normalization{};
  for (size_t c = 0; c < kMaxChannels; ++c) {
    const double spread = deviation[c % deviation.size()];
    normalization.gain[c] = static_cast<float>(1 / (255 * spread));
    normalization.bias[c] = static_cast<float>(-mean[c % mean.size()] / spread);
  }
  return normalization;
}

}  // namespace ferry
