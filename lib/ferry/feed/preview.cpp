#include <ferry/feed/preview.h>

#include <algorithm>
#include <cmath>

#include <ferry/augment/apply.h>
#include <ferry/feed/feed.h>

namespace ferry {
namespace {

constexpr int kGap = 4;
constexpr uint8_t kPaper = 255;
// Smaller images are enlarged by a whole factor.
constexpr int kSmallestCell = 96;

template <int Channels>
void draw_cell(const Unfinished& batch, int sample, int zoom, uint8_t* corner, size_t stride) {
  const auto& [gain, bias] = batch.normalization;
  for (int y = 0; y < batch.width * zoom; ++y) {
    uint8_t* out = corner + y * stride;
    for (int x = 0; x < batch.width * zoom; ++x) {
      float values[Channels];
      batch.finish(sample, x / zoom, y / zoom, values);
      for (int c = 0; c < Channels; ++c) {
        *out++ = truncate_to_byte((values[c] - bias[c]) / gain[c] + 0.5F);
      }
    }
  }
}

}  // namespace

Preview draw_preview(std::shared_ptr<const Dataset> dataset, LoaderOptions options, Split split) {
  options.cache = PixelCache::off;
  options.prefetch = 0;
  Feed feed(std::move(dataset), std::move(options), split, Delivery::rendered);
  const HostBatch& host = feed.take();
  const LoaderOptions& fitted = feed.options();
  const int side = *fitted.image_size;
  const int channels = *fitted.channels;
  const Unfinished batch{.images = host.images,
                         .plans = host.plans,
                         .count = host.size,
                         .pixels_each = int64_t{side} * side,
                         .width = side,
                         .normalization = make_normalization(*fitted.mean, *fitted.std),
                         .mix = host.mix};

  Preview preview{.samples = host.samples};
  preview.columns = std::max(1, static_cast<int>(std::ceil(std::sqrt(2.0 * host.size))));
  const int rows = (host.size + preview.columns - 1) / preview.columns;
  const int zoom = (kSmallestCell + side - 1) / side;
  const int pitch = side * zoom + kGap;
  uint8_t* pixels =
      preview.picture.reshape({preview.columns * pitch + kGap, rows * pitch + kGap}, channels);
  const ImageView picture = preview.picture.view();
  std::fill_n(pixels, picture.packed_bytes(), kPaper);
  for (int sample = 0; sample < host.size; ++sample) {
    uint8_t* corner = pixels + (sample / preview.columns * pitch + kGap) * picture.stride +
                      (sample % preview.columns * pitch + kGap) * channels;
    (channels == 1 ? draw_cell<1> : draw_cell<3>)(batch, sample, zoom, corner, picture.stride);
  }
  return preview;
}

}  // namespace ferry
