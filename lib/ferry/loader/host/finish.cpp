#include <ferry/loader/host/finish.h>

#include <algorithm>
#include <vector>

#include <ferry/augment/apply.h>

namespace ferry {
namespace {

// Calls `visit` with the first value of each row of the box, and how many values that row has.
template <class Visit>
void for_rows_of(const Box& box, const HostBatch& batch, const Visit& visit) {
  const size_t channels = batch.format.channels;
  for (size_t y = box.top; !box.empty() && y < static_cast<size_t>(box.bottom); ++y) {
    visit((y * batch.extent.width + box.left) * channels, (box.right - box.left) * channels);
  }
}

// Each image takes from the one before it, so they go from the last to the first.
void mix_images(const HostBatch& batch, size_t each, float* values) {
  const std::vector<float> last(values + (batch.size - 1) * each, values + batch.size * each);
  for (int row = batch.size - 1; row >= 0; --row) {
    float* const image = values + row * each;
    const float* const partner = row == 0 ? last.data() : image - each;
    for_rows_of(batch.mix.patch, batch,
                [&](size_t at, size_t count) { std::copy_n(partner + at, count, image + at); });
    if (!batch.mix.patch.empty()) continue;
    for (size_t at = 0; at < each; ++at) image[at] += (partner[at] - image[at]) * batch.mix.share;
  }
}

}  // namespace

void finish_images(const HostBatch& batch, const LoaderOptions& options, float* values) {
  const PixelScaling scaling = make_normalization(*options.mean, *options.std);
  const int channels = batch.format.channels;
  // A large image still has its mask between its pixels.
  const uint8_t* pixel = batch.is_large ? batch.large_image.get() : batch.images;
  const int step = batch.is_large ? batch.format.bytes() : channels;
  const size_t each = batch.extent.area() * channels;
  for (float* out = values; out < values + batch.size * each; pixel += step) {
    for (int c = 0; c < channels; ++c) {
      *out++ = static_cast<float>(pixel[c]) * scaling.gain[c] + scaling.bias[c];
    }
  }
  for (int row = 0; row < batch.size; ++row) {
    for_rows_of(batch.plans[row].erased, batch,
                [&](size_t at, size_t count) { std::fill_n(values + row * each + at, count, 0); });
  }
  if (batch.mix.share > 0) mix_images(batch, each, values);
}

void finish_masks(const HostBatch& batch, int64_t* targets) {
  const uint8_t* mask =
      batch.is_large ? batch.large_image.get() + batch.format.channels : batch.masks;
  const int step = batch.is_large ? batch.format.bytes() : 1;
  for (int64_t at = 0; at < batch.size * batch.extent.area(); ++at, mask += step) {
    targets[at] = *mask == kVoid ? kIgnoredTarget : *mask;
  }
}

}  // namespace ferry
