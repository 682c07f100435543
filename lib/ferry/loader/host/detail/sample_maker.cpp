#include <ferry/loader/host/detail/sample_maker.h>

#include <ferry/augment/apply.h>
#include <ferry/image/jpeg/portion.h>
#include <ferry/image/resize.h>
#include <ferry/loader/host/sampler.h>

namespace ferry::detail {
namespace {

// The GPU may have to hold a batch's whole images beside the cache.
constexpr size_t kMaxBytesOfWholeJpegs = 512 << 20;

void write_target(const Dataset& dataset, uint32_t index, const HostBatch& batch, int row) {
  if (batch.target_size > 0) {
    dataset.read_target(index, {reinterpret_cast<float*>(batch.target_at(row)), batch.target_size});
  } else {
    *reinterpret_cast<int64_t*>(batch.target_at(row)) =
        batch.format.has_mask ? 0 : dataset.label(index);
  }
}

}  // namespace

SampleMaker::SampleMaker(FeedContext& context)
    : context_(context),
      output_(output_size(context.options)),
      format_(context.contents.format),
      leaves_large_images_(context.contents.whole_images && context.options.batch_size == 1),
      fetcher_(context) {}

// Resizing gives the same bytes wherever it is done, so a very large crop is resized at once.
bool SampleMaker::is_worth_shrinking(Size crop) const {
  return static_cast<size_t>(crop.area()) * format_.bytes() > context_.ring.page_bytes() &&
         crop.area() > output_.area() && !context_.contents.whole_images;
}

void SampleMaker::promise(HostBatch& batch, size_t bytes) const {
  batch.promised_bytes += static_cast<int64_t>(bytes);
  context_.store.promise_gpu_room(static_cast<int64_t>(bytes));
}

DeviceJpeg SampleMaker::plan_jpeg(const Fetched& fetched, HostBatch& batch,
                                  SamplePlan& plan) const {
  const auto& [steps, crop, tier] = *fetched.deferred;
  const CachedSample& file = fetched.cached;
  const bool whole = holds_pixels(tier) || steps.resize;
  const Portion portion{steps.reduction, whole ? Rect::whole(steps.reduced) : crop};
  DeviceJpeg jpeg{.job = {jpeg::make_job(file.frame, portion, format_.channels)},
                  .size = whole ? steps.prepared : crop.size(),
                  .tier = tier};
  if (steps.resize) {
    jpeg.resizes = true;
    jpeg.job.resize = *steps.resize;
  } else if (!whole && is_worth_shrinking(crop.size())) {
    jpeg.resizes = true;
    jpeg.job.resize = std::exchange(plan.mapping, stretch(output_, output_));
    jpeg.size = output_;
  }
  plan.stride = jpeg.size.width * format_.channels;
  if (whole) {
    jpeg.crop_offset = crop.y * plan.stride + crop.x * format_.channels;
    batch.whole_jpeg_bytes += jpeg.result_bytes();
  }
  if (tier == Tier::gpu) promise(batch, jpeg.result_bytes());
  if (tier == Tier::gpu_file) promise(batch, file.file_bytes);
  if (tier == Tier::ram || tier == Tier::disk) {
    jpeg.returned = context_.ring.reserve(batch, jpeg.result_bytes(), Page::Use::returns);
  }

  jpeg.job.file = file.file();
  if (file.tier == Tier::gpu_file) return jpeg;
  const jpeg::Excerpt excerpt =
      tier == Tier::gpu_file ? jpeg::Excerpt(*file.file()) : jpeg::Excerpt(*file.file(), jpeg.job);
  jpeg.upload_bytes = excerpt.bytes();
  uint8_t* const copy = context_.ring.reserve(batch, jpeg.upload_bytes, Page::Use::files);
  excerpt.copy_to(copy);
  jpeg.job.file = reinterpret_cast<const jpeg::Packed*>(copy);
  return jpeg;
}

void SampleMaker::plan(const Fetched& fetched, HostBatch& batch, int row) {
  SamplePlan& plan = batch.plans[row];
  Placement& placement = batch.placements[row];
  plan.mapping = fetched.mapping;
  if (fetched.deferred) {
    placement = {};
    batch.jpegs[row] = plan_jpeg(fetched, batch, plan);
  } else if (fetched.cached.tier == Tier::gpu) {
    placement = {};
    plan.pixels = fetched.crop.pixels;
    plan.stride = static_cast<int32_t>(fetched.crop.stride);
  } else if (fetched.whole && context_.store.gpu_has_room(fetched.whole->packed_bytes())) {
    const ImageView& whole = *fetched.whole;
    const size_t within = fetched.crop.pixels - whole.pixels;
    promise(batch, whole.packed_bytes());
    placement = context_.ring.place(batch, whole, Page::Use::images);
    placement.crop_offset += within / whole.stride * whole.row_bytes() + within % whole.stride;
    plan.stride = static_cast<int32_t>(whole.row_bytes());
  } else if (!is_worth_shrinking(fetched.crop.size)) {
    placement = context_.ring.place(batch, fetched.crop, Page::Use::crops);
    plan.stride = static_cast<int32_t>(fetched.crop.row_bytes());
  } else {
    resample(fetched.crop, fetched.mapping, output_, shrunk_.reshape(output_, format_.bytes()),
             format_.has_mask);
    placement = context_.ring.place(batch, shrunk_.view(), Page::Use::crops);
    plan.mapping = stretch(output_, output_);
    plan.stride = output_.width * format_.bytes();
  }
}

void SampleMaker::fill(HostBatch& batch, int row, double affordable_seconds) {
  const LoaderOptions& options = context_.options;
  const auto random = [&](Purpose purpose) {
    return random_for(options.seed, purpose, batch.position.epoch,
                      batch.number * options.batch_size + row);
  };
  uint32_t& index = batch.samples[row];
  KeyedRandom replacements = random(Purpose::replacement);
  const Leave leave{
      .affordable_seconds = options.gpu_decode == GpuDecode::always ? 0 : affordable_seconds,
      .whole_jpegs = batch.whole_jpeg_bytes < kMaxBytesOfWholeJpegs,
      .large_images = leaves_large_images_};
  std::optional<Fetched> fetched;
  while (!(fetched = fetcher_.fetch(index, random(Purpose::crop), leave))) {
    context_.unreadable.throw_if_too_many();
    if (context_.split == Split::validation) {
      index = kNoSample;
      return;
    }
    index = replacements.below(context_.dataset->size());
  }

  write_target(*context_.dataset, index, batch, row);
  if (fetched->is_large) {
    batch.is_large = true;
    return;
  }
  batch.plans[row].erased = draw_erasure(options.augment, output_, random(Purpose::erasure));
  const auto ops = [&] {
    return draw_pixel_ops(options.augment, output_, random(Purpose::pixel_ops));
  };
  if (context_.contents.images_in_head) {
    const size_t before = row * output_.area();
    render(fetched->crop, fetched->mapping, ops(), output_,
           batch.images + before * *options.channels,
           batch.masks == nullptr ? nullptr : batch.masks + before);
  } else {
    plan(*fetched, batch, row);
    if (batch.ops != nullptr) batch.ops[row] = ops();
  }
}

void SampleMaker::load_large_image(FeedContext& context, HostBatch& batch) {
  // A fetcher of its own frees its buffers afterwards.
  Fetcher fetcher(context);
  const uint32_t index = batch.samples[0];
  const std::optional<Fetched> fetched = fetcher.fetch(index, KeyedRandom({}), {});
  if (!fetched) {
    context.unreadable.throw_if_too_many();
    batch.size = 0;
    batch.samples.clear();
    return;
  }
  PixelStore& store = context.store;
  const ImageView& image = fetched->crop;
  batch.extent = image.size;
  // The GPU's tier is filled only by uploads, and this image is never uploaded whole.
  if (!store.find(index).bytes && store.ram_has_room(image.packed_bytes())) {
    store.keep(index, Tier::ram, image);
  }
  batch.large_image = store.find(index).bytes;
  if (batch.large_image) return;
  const auto copy = std::make_shared<Image>();
  image.copy_to(copy->reshape(image.size, image.channels));
  batch.large_image = {copy, copy->view().pixels};
}

bool SampleMaker::warm(uint32_t index) {
  // Room for a large photo, so that the work is not wasted.
  constexpr size_t kAmpleBytes = 16 << 20;
  PixelStore& store = context_.store;
  if (!store.ram_has_room(kAmpleBytes) && !store.ram_has_room_for_file(kAmpleBytes)) return false;
  fetcher_.fetch(index, KeyedRandom({}), {.pixels = true, .large_images = leaves_large_images_});
  return true;
}

}  // namespace ferry::detail
