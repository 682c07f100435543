#include <ferry/loader/host/preview.h>

#include <algorithm>
#include <cmath>

#include <ferry/augment/apply.h>
#include <ferry/image/mask.h>
#include <ferry/image/resize.h>
#include <ferry/loader/host/feed.h>

namespace ferry {
namespace {

constexpr int kGap = 4;
constexpr uint8_t kPaper = 255;
constexpr int kSmallestCell = 96;
constexpr int kLargestCell = 640;

// Always in colour, so that a mask can tint it: void is white, and the first class is left clear.
template <int Channels>
void draw_cell(const Unfinished& batch, const uint8_t* masks, int sample, Size cell,
               uint8_t* corner, size_t stride) {
  const auto& [gain, bias] = batch.normalization;
  const int64_t height = batch.pixels_each / batch.width;
  for (int y = 0; y < cell.height; ++y) {
    uint8_t* out = corner + y * stride;
    const auto from_y = static_cast<int>(y * height / cell.height);
    for (int x = 0; x < cell.width; ++x) {
      const auto from_x = static_cast<int>(int64_t{x} * batch.width / cell.width);
      float values[Channels];
      batch.finish(sample, from_x, from_y, values);
      const int index =
          masks == nullptr ? 0 : masks[(sample * height + from_y) * batch.width + from_x];
      const auto tint = index == kVoid ? std::array{kPaper, kPaper, kPaper} : class_colour(index);
      for (int c = 0; c < 3; ++c) {
        const int from = c % Channels;
        const float level = (values[from] - bias[from]) / gain[from] + 0.5F;
        *out++ = blend(level, tint[c], index == 0 ? 1 : 0.5F);
      }
    }
  }
}

// Small images are enlarged by a whole factor, and huge ones thinned.
Size cell_for(Size extent) {
  const int longer = std::max(extent.width, extent.height);
  const int zoom = (kSmallestCell + longer - 1) / longer;
  return reduced_size({extent.width * zoom, extent.height * zoom},
                      (longer + kLargestCell - 1) / kLargestCell);
}

}  // namespace

Preview draw_preview(std::shared_ptr<const Dataset> dataset, LoaderOptions options, Split split) {
  const auto count = static_cast<int>(std::min<size_t>(options.batch_size, dataset->size()));
  options.cache = PixelCache::off;
  options.prefetch = 0;
  Feed feed(std::move(dataset), std::move(options), split, Delivery::rendered);
  const LoaderOptions& fitted = feed.options();
  const PixelScaling normalization = make_normalization(*fitted.mean, *fitted.std);

  Preview preview;
  preview.columns = static_cast<int>(std::ceil(std::sqrt(2.0 * count)));
  const int rows = (count + preview.columns - 1) / preview.columns;
  Size cell;
  uint8_t* pixels = nullptr;
  // Whole validation images may come in smaller batches than were asked for.
  for (int64_t taken = 0; taken < feed.batches_per_epoch() && std::ssize(preview.samples) < count;
       ++taken) {
    HostBatch& host = feed.take();
    Image shown;
    const ImageView images = as_picture(
        ImageView::packed(host.images, {host.extent.width, host.extent.height * host.size},
                          *fitted.channels),
        shown);
    const Unfinished batch{images.pixels,     host.plans,    host.size, host.extent.area(),
                           host.extent.width, normalization, host.mix};
    for (int sample = 0; sample < host.size && std::ssize(preview.samples) < count; ++sample) {
      if (pixels == nullptr) {
        cell = cell_for(host.extent);
        const Size size{preview.columns * (cell.width + kGap) + kGap,
                        rows * (cell.height + kGap) + kGap};
        pixels = preview.picture.reshape(size, 3);
        std::fill_n(pixels, size.area() * 3, kPaper);
      }
      const size_t stride = preview.picture.view().stride;
      const size_t place = preview.samples.size();
      uint8_t* corner = pixels + (place / preview.columns * (cell.height + kGap) + kGap) * stride +
                        (place % preview.columns * (cell.width + kGap) + kGap) * 3;
      (images.channels == 1 ? draw_cell<1> : draw_cell<3>)(batch, host.masks, sample, cell, corner,
                                                           stride);
      preview.samples.push_back(host.samples[sample]);
    }
    feed.release(host);
  }
  return preview;
}

}  // namespace ferry
