#include <ferry/loader/host/detail/completion.h>

#include <algorithm>
#include <cstring>

#include <ferry/augment/apply.h>
#include <ferry/loader/host/sampler.h>

namespace ferry::detail {
namespace {

// Those that validation's unreadable samples left.
void close_gaps(const FeedContext& context, HostBatch& batch) {
  const size_t pixels = batch.extent.area();
  const size_t bytes = pixels * *context.options.channels;
  int kept = 0;
  for (int row = 0; row < batch.size; ++row) {
    if (batch.samples[row] == kNoSample) continue;
    const int to = kept++;
    if (to == row) continue;
    batch.samples[to] = batch.samples[row];
    std::memcpy(batch.target_at(to), batch.target_at(row), batch.target_bytes());
    batch.plans[to] = batch.plans[row];
    batch.placements[to] = batch.placements[row];
    batch.jpegs[to] = batch.jpegs[row];
    if (!context.contents.images_in_head) continue;
    std::memcpy(batch.images + to * bytes, batch.images + row * bytes, bytes);
    if (!context.contents.format.has_mask) continue;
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

void render_whole_images(const FeedContext& context, HostBatch& batch) {
  const size_t pixels = batch.extent.area();
  const size_t bytes = pixels * *context.options.channels;
  batch.whole_images.resize(batch.size * pixels * batch.format.bytes());
  batch.images = batch.whole_images.data();
  uint8_t* const masks = batch.images + batch.size * bytes;
  batch.masks = context.contents.format.has_mask ? masks : nullptr;
  for (int row = 0; row < batch.size; ++row) {
    const Placement& place = batch.placements[row];
    const uint8_t* source = batch.pages[place.page].data + place.crop_offset;
    render(ImageView::packed(source, place.size, batch.format.bytes()), batch.plans[row].mapping,
           {}, batch.extent, batch.images + row * bytes,
           context.contents.format.has_mask ? masks + row * pixels : nullptr);
  }
}

void pair_for_mixing(const LoaderOptions& options, HostBatch& batch) {
  batch.mix = draw_mix(options.augment, output_size(options),
                       random_for(options.seed, Purpose::mix, batch.position.epoch, batch.number));
  std::rotate_copy(batch.targets, batch.target_at(batch.size - 1), batch.target_at(batch.size),
                   batch.mixed_targets);
  std::fill_n(batch.mixed_shares, batch.size, batch.mix.share);
}

}  // namespace

void complete_batch(const FeedContext& context, HostBatch& batch) {
  batch.extent = output_size(context.options);
  close_gaps(context, batch);
  if (context.contents.whole_images) {
    batch.extent = largest_source(batch);
    if (context.contents.delivery == Delivery::rendered) render_whole_images(context, batch);
  }
  if (context.options.augment.mixes()) pair_for_mixing(context.options, batch);
}

}  // namespace ferry::detail
