#include <ferry/loader/host/detail/sample_maker.h>

#include <fmt/core.h>

#include <ferry/augment/apply.h>
#include <ferry/base/explain.h>
#include <ferry/base/log.h>
#include <ferry/base/stopwatch.h>
#include <ferry/data/record_pixels.h>
#include <ferry/image/resize.h>
#include <ferry/loader/host/detail/mask_encoder.h>
#include <ferry/loader/host/sampler.h>

namespace ferry::detail {
namespace {

using Tier = PixelStore::Tier;

// The GPU decodes whole images, a hundred at once, so this bounds the memory that they take.
constexpr int64_t kMaxDeferredPixels = 1 << 20;

LoaderOptions for_split(LoaderOptions options, Split split) {
  if (split == Split::validation) options.augment = {.crop = Crop::center};
  return options;
}

void write_target(const Dataset& dataset, uint32_t index, const HostBatch& batch, int row) {
  if (batch.target_size > 0) {
    dataset.read_target(index, {reinterpret_cast<float*>(batch.target_at(row)), batch.target_size});
  } else {
    *reinterpret_cast<int64_t*>(batch.target_at(row)) =
        batch.format.has_mask ? 0 : dataset.label(index);
  }
}

}  // namespace

FeedContext::FeedContext(std::shared_ptr<const Dataset> dataset, const LoaderOptions& options,
                         Split split, Delivery delivery)
    : dataset(std::move(dataset)),
      split(split),
      contents(*this->dataset, options, split, delivery),
      preparation(options, split),
      masks(contents.format.has_mask ? std::optional(MaskReader(options.masks)) : std::nullopt),
      options(for_split(options, split)),
      store(*this->dataset, options, preparation.key() + (masks ? masks->key() : ""),
            contents.format.bytes(), delivery == Delivery::planned),
      ring(this->options, contents, preparation.sizes_vary()),
      unreadable(*this->dataset, options) {}

SampleMaker::SampleMaker(FeedContext& context, DeviceDecoder* device)
    : context_(context),
      output_(output_size(context.options)),
      format_(context.contents.format),
      leaves_large_images_(context.contents.whole_images && context.options.batch_size == 1),
      decoder_(context.preparation.decoding()),
      masks_(context.masks),
      device_(format_.channels == 3 && !masks_ && context.options.bands.empty() ? device
                                                                                : nullptr) {}

bool SampleMaker::leaves_for_later(int64_t pixels) const {
  return leaves_large_images_ && pixels > kLargeImagePixels;
}

CropDraw SampleMaker::draw(Size size, const KeyedRandom& random) const {
  if (context_.contents.whole_images) return {Rect::whole(size), stretch(size, size)};
  return draw_crop(context_.options.augment, size, output_, random);
}

SampleMaker::Fetched SampleMaker::crop_from(ImageView whole, const CropDraw& draw) {
  return {whole.part(draw.region), whole, draw.mapping};
}

std::optional<SampleMaker::Fetched> SampleMaker::fetch_from_disk(uint32_t index,
                                                                 const KeyedRandom& random) {
  const auto place = context_.store.find_on_disk(index);
  if (!place) return std::nullopt;
  if (leaves_for_later(place->size.area())) return Fetched{.is_large = true};
  const CropDraw crop = draw(place->size, random);
  const size_t bytes = place->size.area() * format_.bytes();
  const bool to_gpu = context_.store.gpu_has_room(bytes);
  const bool whole = to_gpu || context_.store.ram_has_room(bytes);

  const Stopwatch reading;
  const auto pixels =
      context_.store.disk().read(*place, whole ? Rect::whole(place->size) : crop.region, prepared_);
  reading_seconds_ += reading.seconds();
  if (!pixels) return std::nullopt;
  if (!whole) return Fetched{*pixels, std::nullopt, crop.mapping};
  if (!to_gpu) context_.store.keep(index, Tier::ram, *pixels);
  return crop_from(*pixels, crop);
}

std::optional<SampleMaker::Fetched> SampleMaker::try_defer(const KeyedRandom& random) {
  if (device_ == nullptr || record_.raw) return std::nullopt;
  const std::optional<Size> size = plain_jpeg_size(record_.bytes);
  if (!size || size->area() > kMaxDeferredPixels) return std::nullopt;
  const Preparation::Steps steps = context_.preparation.steps_for(*size);
  if (steps.reduction > 1 || steps.resize ||
      context_.store.tier_for(size->area() * format_.bytes(), record_.bytes.size()) != Tier::none) {
    return std::nullopt;
  }
  const CropDraw crop = draw(*size, random);
  return Fetched{.crop = {.size = *size}, .mapping = crop.mapping, .deferred = crop.region};
}

SampleMaker::Fetched SampleMaker::decode(uint32_t index, const KeyedRandom& random) {
  const Stopwatch reading;
  context_.dataset->read(index, record_);
  reading_seconds_ += reading.seconds();
  if (leaves_large_images_ && leaves_for_later(header_of(record_).size.area()))
    return {.is_large = true};
  if (std::optional<Fetched> deferred = try_defer(random)) return *deferred;

  Preparation::Steps steps;
  CropDraw crop;
  Tier tier = Tier::none;
  bool whole = false;
  ImageView pixels = decode_record(decoder_, record_, [&](Size size) {
    steps = context_.preparation.steps_for(size);
    crop = draw(steps.prepared, random);
    tier = context_.store.tier_for(steps.prepared.area() * format_.bytes(), record_.bytes.size());
    whole = tier != Tier::none || steps.resize || format_.has_mask;
    return Portion{steps.reduction, whole ? Rect::whole(steps.reduced) : crop.region};
  });
  if (steps.reduction > 1 && context_.split == Split::training &&
      !context_.has_reduced.exchange(true)) {
    log::info(fmt::format(
        "images far larger than any crop needs are decoded at reduced size, such as {} at 1/{} "
        "(data.full_resolution=true keeps every pixel)",
        context_.dataset->name(index), steps.reduction));
  }
  if (!whole) return {pixels, std::nullopt, crop.mapping};
  if (masks_) {
    pixels =
        attach_mask(pixels, masks_->read(*context_.dataset, index, header_of(record_)), masked_);
  }
  if (steps.resize) {
    resample(pixels, *steps.resize, steps.prepared,
             prepared_.reshape(steps.prepared, format_.bytes()), format_.has_mask);
    pixels = prepared_.view();
  }
  context_.store.keep(index, tier, pixels);
  return crop_from(pixels, crop);
}

std::optional<SampleMaker::Fetched> SampleMaker::try_fetch(uint32_t index,
                                                           const KeyedRandom& random) {
  if (PixelStore::Entry entry = context_.store.find(index); entry.pixels) {
    if (leaves_for_later(entry.size.area())) return Fetched{.is_large = true};
    Fetched fetched = crop_from(ImageView::packed(entry.pixels.get(), entry.size, format_.bytes()),
                                draw(entry.size, random));
    fetched.cached = std::move(entry);
    return fetched;
  }
  if (context_.unreadable.contains(index)) return std::nullopt;
  try {
    auto fetched = fetch_from_disk(index, random);
    if (!fetched) fetched = decode(index, random);
    if (!fetched->deferred && !fetched->is_large) context_.unreadable.note_readable(index);
    return fetched;
  } catch (const WrongMask&) {
    throw;
  } catch (const InputError& error) {
    context_.unreadable.add(index, error.what());
    return std::nullopt;
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    const Error cause = explain(error);
    throw Error(fmt::format("cannot load {}: {}", context_.dataset->name(index), cause.what()),
                cause.hint());
  }
}

void SampleMaker::plan(const Fetched& fetched, HostBatch& batch, int row) {
  SamplePlan& plan = batch.plans[row];
  Placement& placement = batch.placements[row];
  plan.mapping = fetched.mapping;
  if (fetched.deferred) {
    placement = {};
    deferred_.push_back({std::move(record_.bytes), fetched.crop.size});
    deferred_rows_.push_back({row, *fetched.deferred});
  } else if (fetched.cached.tier == Tier::gpu) {
    placement = {};
    plan.pixels = fetched.crop.pixels;
    plan.stride = static_cast<int32_t>(fetched.crop.stride);
  } else if (fetched.whole && context_.store.gpu_has_room(fetched.whole->packed_bytes())) {
    const ImageView& whole = *fetched.whole;
    const size_t within = fetched.crop.pixels - whole.pixels;
    placement = context_.ring.place(batch, whole, true);
    placement.crop_offset += within / whole.stride * whole.row_bytes() + within % whole.stride;
    plan.stride = static_cast<int32_t>(whole.row_bytes());
  } else if (fetched.crop.packed_bytes() <= context_.ring.page_bytes() ||
             fetched.crop.size.area() <= output_.area() || context_.contents.whole_images) {
    placement = context_.ring.place(batch, fetched.crop, false);
    plan.stride = static_cast<int32_t>(fetched.crop.row_bytes());
  } else {
    // Too large to be worth uploading. The CPU's resize gives the same bytes as the GPU's.
    resample(fetched.crop, fetched.mapping, output_, shrunk_.reshape(output_, format_.bytes()),
             format_.has_mask);
    placement = context_.ring.place(batch, shrunk_.view(), false);
    plan.mapping = stretch(output_, output_);
    plan.stride = output_.width * format_.bytes();
  }
}

void SampleMaker::fill(HostBatch& batch, int row) {
  const LoaderOptions& options = context_.options;
  const auto random = [&](Purpose purpose) {
    return random_for(options.seed, purpose, batch.position.epoch,
                      batch.number * options.batch_size + row);
  };
  uint32_t& index = batch.samples[row];
  KeyedRandom replacements = random(Purpose::replacement);
  std::optional<Fetched> fetched;
  while (!(fetched = try_fetch(index, random(Purpose::crop)))) {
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
  // A maker of its own frees its buffers afterwards.
  SampleMaker maker(context, nullptr);
  maker.leaves_large_images_ = false;
  const uint32_t index = batch.samples[0];
  const std::optional<Fetched> fetched = maker.try_fetch(index, KeyedRandom({}));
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
  if (!store.find(index).pixels && store.ram_has_room(image.packed_bytes())) {
    store.keep(index, Tier::ram, image);
  }
  batch.large_image = store.find(index).pixels;
  if (batch.large_image) return;
  const auto copy = std::make_shared<Image>();
  image.copy_to(copy->reshape(image.size, image.channels));
  batch.large_image = {copy, copy->view().pixels};
}

std::shared_ptr<const void> SampleMaker::decode_deferred(HostBatch& batch) {
  if (deferred_.empty()) return nullptr;
  std::vector<DeviceJpeg> jpegs = std::exchange(deferred_, {});
  const std::vector<DeferredRow> rows = std::exchange(deferred_rows_, {});
  std::shared_ptr<const void> owner = device_->decode(jpegs);
  if (!owner) {
    // The CPU reads them, or finds which is damaged.
    DeviceDecoder* const device = std::exchange(device_, nullptr);
    for (const DeferredRow& deferred : rows) fill(batch, deferred.row);
    device_ = device;
    return nullptr;
  }
  for (size_t i = 0; i < rows.size(); ++i) {
    const ImageView crop = jpegs[i].pixels.part(rows[i].region);
    batch.plans[rows[i].row].pixels = crop.pixels;
    batch.plans[rows[i].row].stride = static_cast<int32_t>(crop.stride);
  }
  return owner;
}

void SampleMaker::drop_deferred() {
  deferred_.clear();
  deferred_rows_.clear();
}

bool SampleMaker::warm(uint32_t index) {
  // Room for a large photo, so that the work is not wasted.
  constexpr size_t kAmpleBytes = 16 << 20;
  if (!context_.store.ram_has_room(kAmpleBytes)) return false;
  try_fetch(index, KeyedRandom({}));
  return true;
}

}  // namespace ferry::detail
