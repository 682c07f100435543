#include <ferry/loader/host/detail/fetcher.h>

#include <fmt/core.h>

#include <ferry/base/explain.h>
#include <ferry/base/log.h>
#include <ferry/base/stopwatch.h>
#include <ferry/data/record_pixels.h>
#include <ferry/image/jpeg/portion.h>
#include <ferry/image/resize.h>
#include <ferry/loader/host/detail/mask_encoder.h>

namespace ferry::detail {
namespace {

// An image of up to this many pixels is decoded about as fast as it is packed.
constexpr int64_t kThumbnailPixels = 1 << 12;

// About what a byte of a file takes to decode on a busy core, by libjpeg and once it is packed.
constexpr double kLibjpegSeconds = 20e-9;
constexpr double kPackedSeconds = 60e-9;

Fetched crop_from(ImageView whole, const CropDraw& draw) {
  return {whole.part(draw.region), whole, draw.mapping};
}

bool is_left_large(const Leave& leave, Size size) {
  return leave.large_images && size.area() > kLargeImagePixels;
}

}  // namespace

Fetcher::Fetcher(FeedContext& context)
    : context_(context),
      format_(context.contents.format),
      decoder_(context.preparation.decoding()),
      masks_(context.masks) {}

CropDraw Fetcher::draw(Size size, const KeyedRandom& random) const {
  if (context_.contents.whole_images) return {Rect::whole(size), stretch(size, size)};
  if (context_.split == Split::validation && context_.preparation.sizes_vary()) {
    return {Rect::whole(size), context_.preparation.centre_crop(size)};
  }
  return draw_crop(context_.options.augment, size, output_size(context_.options), random);
}

bool Fetcher::defers(const Request& request, Tier tier, double seconds) const {
  return context_.gpu_decodes && seconds > request.leave.affordable_seconds &&
         (request.leave.whole_jpegs || !holds_pixels(tier));
}

Preparation::Steps Fetcher::steps_for(const Request& request, Size upright) const {
  const Preparation::Steps steps = context_.preparation.steps_for(upright);
  if (steps.reduction > 1 && context_.split == Split::training &&
      !context_.has_reduced.exchange(true)) {
    log::info(fmt::format(
        "images far larger than any crop needs are decoded at reduced size, such as {} at 1/{} "
        "(data.full_resolution=true keeps every pixel)",
        context_.dataset->name(request.index), steps.reduction));
  }
  return steps;
}

std::optional<Fetched> Fetcher::from_disk(const Request& request) {
  PixelStore& store = context_.store;
  const auto place = store.find_on_disk(request.index);
  if (!place) return std::nullopt;
  if (is_left_large(request.leave, place->size)) return Fetched{.is_large = true};
  const CropDraw crop = draw(place->size, request.random);
  const size_t bytes = place->size.area() * format_.bytes();
  const bool to_gpu = store.gpu_has_room(bytes);
  const bool whole = to_gpu || store.ram_has_room(bytes);

  const Stopwatch reading;
  const auto pixels =
      store.disk().read(*place, whole ? Rect::whole(place->size) : crop.region, prepared_);
  reading_seconds_ += reading.seconds();
  if (!pixels) return std::nullopt;
  if (!whole) return Fetched{*pixels, std::nullopt, crop.mapping};
  if (!to_gpu) store.keep(request.index, Tier::ram, *pixels);
  return crop_from(*pixels, crop);
}

// Does what is the same in every epoch to an image that has been decoded whole.
Fetched Fetcher::prepare(uint32_t index, ImageView whole, const Preparation::Steps& steps,
                         const CropDraw& crop, Tier tier) {
  if (masks_) {
    whole = attach_mask(whole, masks_->read(*context_.dataset, index, header_of(record_)), masked_);
  }
  if (steps.resize) {
    resample(whole, *steps.resize, steps.prepared,
             prepared_.reshape(steps.prepared, format_.bytes()), format_.has_mask);
    whole = prepared_.view();
  }
  context_.store.keep(index, tier, whole);
  return crop_from(whole, crop);
}

Fetched Fetcher::from_packed(const Request& request, CachedSample file, Tier tier) {
  if (tier == Tier::ram_file) context_.store.keep_in_ram(request.index, *file.file());
  if (request.leave.pixels && !holds_pixels(tier)) return {};
  const Preparation::Steps steps = steps_for(request, jpeg::upright_size(file.frame));
  const CropDraw crop = draw(steps.prepared, request.random);

  const double seconds = kPackedSeconds * file.file_bytes;
  if (file.tier == Tier::gpu_file || tier == Tier::gpu_file || defers(request, tier, seconds)) {
    if (holds_pixels(tier) && !request.leave.whole_jpegs) tier = Tier::none;
    return {.mapping = crop.mapping,
            .cached = std::move(file),
            .deferred = Fetched::Deferred{steps, crop.region, tier}};
  }

  const bool whole = holds_pixels(tier) || steps.resize;
  const Rect region = whole ? Rect::whole(steps.reduced) : crop.region;
  jpeg::Job job = jpeg::make_job(file.frame, {steps.reduction, region}, format_.channels);
  planes_.resize(std::max(planes_.size(), job.plane_bytes()));
  job.file = file.file();
  job.planes = planes_.data();
  job.pixels = unpacked_.reshape(region.size(), format_.channels);
  jpeg::run(job);
  if (!whole) return {unpacked_.view(), std::nullopt, crop.mapping};
  return prepare(request.index, unpacked_.view(), steps, crop, tier);
}

// Returns nothing where libjpeg should decode the record. It may have chosen the tier by then.
std::optional<Fetched> Fetcher::try_packing(const Request& request, std::optional<Tier>& tier) {
  if (!context_.packs_jpegs || record_.raw) return std::nullopt;
  // Packing would save no time, and the first epochs would decode each file again.
  if (context_.options.gpu_decode != GpuDecode::always &&
      context_.store.is_small_dataset(record_.bytes.size())) {
    return std::nullopt;
  }
  const double seconds = kLibjpegSeconds * static_cast<double>(record_.bytes.size());
  if (!context_.store.keeps_files() && !defers(request, Tier::none, seconds)) return std::nullopt;
  const std::optional<jpeg::Scan> scan = jpeg::find_scan(record_.bytes);
  if (!scan) return std::nullopt;
  const Size size = jpeg::upright_size(scan->frame);
  const Preparation::Steps steps = steps_for(request, size);
  if (size.area() <= kThumbnailPixels || !jpeg::can_decode(scan->frame, steps.reduction)) {
    return std::nullopt;
  }
  const Tier chosen = context_.store.tier_for_jpeg(steps.prepared.area() * format_.bytes(),
                                                   scan->packed_bytes(), Tier::none);
  if (!holds_file(chosen) && !defers(request, chosen, seconds)) {
    tier = chosen;
    return std::nullopt;
  }
  const jpeg::Packed* packed = packer_.pack(*scan);
  if (packed == nullptr) return std::nullopt;
  return from_packed(request, CachedSample::of_file(Tier::none, *packed), chosen);
}

Fetched Fetcher::from_dataset(const Request& request) {
  const Stopwatch reading;
  context_.dataset->read(request.index, record_);
  ++context_.reads;
  reading_seconds_ += reading.seconds();
  if (request.leave.large_images && is_left_large(request.leave, header_of(record_).size)) {
    return {.is_large = true};
  }
  std::optional<Tier> tier;
  if (std::optional<Fetched> fetched = try_packing(request, tier)) return *fetched;

  Preparation::Steps steps;
  CropDraw crop;
  bool whole = false;
  const ImageView pixels = decode_record(decoder_, record_, [&](Size size) {
    steps = steps_for(request, size);
    crop = draw(steps.prepared, request.random);
    const size_t bytes = steps.prepared.area() * format_.bytes();
    if (!tier) tier = context_.store.tier_for(bytes, record_.bytes.size());
    whole = tier != Tier::none || steps.resize || format_.has_mask;
    return Portion{steps.reduction, whole ? Rect::whole(steps.reduced) : crop.region};
  });
  if (!whole) return {pixels, std::nullopt, crop.mapping};
  return prepare(request.index, pixels, steps, crop, *tier);
}

std::optional<Fetched> Fetcher::fetch(uint32_t index, const KeyedRandom& random, Leave leave) {
  const Request request{index, random, leave};
  const FirstFetch guard(context_.first_fetches[index]);
  CachedSample entry = context_.store.find(index);
  if (holds_file(entry.tier)) {
    const Size prepared = steps_for(request, jpeg::upright_size(entry.frame)).prepared;
    const Tier tier = context_.store.tier_for_jpeg(prepared.area() * format_.bytes(),
                                                   entry.file_bytes, entry.tier);
    return from_packed(request, std::move(entry), tier);
  }
  if (entry.bytes) {
    if (is_left_large(leave, entry.size)) return Fetched{.is_large = true};
    Fetched fetched = crop_from(ImageView::packed(entry.bytes.get(), entry.size, format_.bytes()),
                                draw(entry.size, random));
    fetched.cached = std::move(entry);
    return fetched;
  }
  if (context_.unreadable.contains(index)) return std::nullopt;
  try {
    auto fetched = from_disk(request);
    if (!fetched) fetched = from_dataset(request);
    if (!fetched->is_large) context_.unreadable.note_readable(index);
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

}  // namespace ferry::detail
