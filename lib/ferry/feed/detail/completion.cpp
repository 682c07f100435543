#include <ferry/feed/detail/completion.h>

#include <algorithm>
#include <cstring>

#include <ferry/augment/apply.h>
#include <ferry/feed/detail/sampler.h>

namespace ferry::detail {
namespace {

// Those that validation's unreadable samples left.
void close_gaps(const Workshop& shop, HostBatch& batch) {
  const size_t pixels = batch.extent.area();
  const size_t bytes = pixels * *shop.options.channels;
  int kept = 0;
  for (int row = 0; row < batch.size; ++row) {
    if (batch.samples[row] == kNoSample) continue;
    const int to = kept++;
    if (to == row) continue;
    batch.samples[to] = batch.samples[row];
    batch.labels[to] = batch.labels[row];
    batch.plans[to] = batch.plans[row];
    batch.placements[to] = batch.placements[row];
    if (!shop.contents.squares_in_head) continue;
    std::memcpy(batch.images + to * bytes, batch.images + row * bytes, bytes);
    if (!shop.contents.masks) continue;
    std::memcpy(batch.masks + to * pixels, batch.masks + row * pixels, pixels);
  }
  batch.size = kept;
  batch.samples.resize(kept);
}

Size source_of(const SamplePlan& plan) { return {plan.mapping.x.source, plan.mapping.y.source}; }

Size largest_source(const HostBatch& batch) {
  Size largest;
  for (int row = 0; row < batch.size; ++row) {
    const Size size = source_of(batch.plans[row]);
    largest = {std::max(largest.width, size.width), std::max(largest.height, size.height)};
  }
  return largest;
}

void render_whole_images(const Workshop& shop, HostBatch& batch) {
  const size_t pixels = batch.extent.area();
  const size_t bytes = pixels * *shop.options.channels;
  batch.whole_images.resize(batch.size * pixels * batch.pixel_bytes);
  batch.images = batch.whole_images.data();
  uint8_t* const masks = batch.images + batch.size * bytes;
  batch.masks = shop.contents.masks ? masks : nullptr;
  for (int row = 0; row < batch.size; ++row) {
    const Placement& place = batch.placements[row];
    const uint8_t* source = batch.pages[place.page].data + place.crop_offset;
    render(ImageView::packed(source, place.size, batch.pixel_bytes), batch.plans[row].mapping, {},
           batch.extent, batch.images + row * bytes,
           shop.contents.masks ? masks + row * pixels : nullptr);
  }
}

void pair_for_mixing(const LoaderOptions& options, HostBatch& batch) {
  batch.mix = draw_mix(options.augment, *options.image_size,
                       random_for(options.seed, Purpose::mix, batch.position.epoch, batch.number));
  const int64_t* end = batch.labels + batch.size;
  std::rotate_copy(end - batch.size, end - 1, end, batch.mixed_labels);
  std::fill_n(batch.mixed_shares, batch.size, batch.mix.share);
}

}  // namespace

void complete_batch(const Workshop& shop, HostBatch& batch) {
  batch.extent = {*shop.options.image_size, *shop.options.image_size};
  close_gaps(shop, batch);
  if (shop.contents.whole_images) {
    batch.extent = largest_source(batch);
    if (shop.contents.delivery == Delivery::rendered) render_whole_images(shop, batch);
  }
  if (shop.options.augment.mixes()) pair_for_mixing(shop.options, batch);
}

}  // namespace ferry::detail
