#include <ferry/loader/host/detail/preparation.h>

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include <ferry/image/resize.h>
#include <ferry/loader/host/decoding.h>

namespace ferry::detail {
namespace {

constexpr int kMaxReduction = 64;

}  // namespace

Preparation::Preparation(const LoaderOptions& options, Split split)
    : decoding_(decoding_of(options)),
      output_(output_size(options)),
      cover_{static_cast<int>(std::lround(output_.width / *options.center_crop)),
             static_cast<int>(std::lround(output_.height / *options.center_crop))},
      stretches_(options.augment.crop == Crop::none),
      pads_(options.augment.crop == Crop::letterbox),
      keeps_size_(options.augment.crop == Crop::scaled),
      full_resolution_(options.full_resolution || keeps_size_) {
  if ((split == Split::training || options.validates_from_training_pixels) &&
      options.augment.crop == Crop::random_resized) {
    smallest_crop_ = options.augment.crop_scale[0];
  }
}

// The smallest random crop still needs no enlarging; a fixed resize still has as much to do as it
// has for a photo of ImageNet's size, so that its filter decides the result.
bool Preparation::is_enough(Size size) const {
  if (pads_) return size.width >= 2 * output_.width || size.height >= 2 * output_.height;
  if (!smallest_crop_) return size.width >= 2 * cover_.width && size.height >= 2 * cover_.height;
  return size.width >= output_.width && size.height >= output_.height &&
         static_cast<double>(size.area()) * *smallest_crop_ >= static_cast<double>(output_.area());
}

// Rounded as torchvision's Resize and CenterCrop round.
Mapping Preparation::centre_crop(Size size) const {
  const bool is_wider = int64_t{size.width} * cover_.height >= int64_t{size.height} * cover_.width;
  const int64_t from = is_wider ? size.height : size.width;
  const int64_t to = is_wider ? cover_.height : cover_.width;
  const auto axis = [&](int length, int wanted) {
    const auto resized = static_cast<int>(length * to / from);
    return Axis{length, resized, static_cast<int>(std::nearbyint((resized - wanted) / 2.0))};
  };
  return {axis(size.width, output_.width), axis(size.height, output_.height)};
}

Mapping Preparation::letterbox(Size size) const {
  const Rect region = letterbox_region(size, output_);
  return {{size.width, region.width, -region.x}, {size.height, region.height, -region.y}};
}

Preparation::Steps Preparation::steps_for(Size upright) const {
  Steps steps;
  while (!full_resolution_ && steps.reduction < kMaxReduction &&
         is_enough(reduced_size(upright, 2 * steps.reduction))) {
    steps.reduction *= 2;
  }
  steps.reduced = steps.prepared = reduced_size(upright, steps.reduction);
  if (sizes_vary()) return steps;

  const Mapping mapping = stretches_ ? stretch(steps.reduced, output_)
                          : pads_    ? letterbox(steps.reduced)
                                     : centre_crop(steps.reduced);
  // A small image that is only enlarged takes less room as it is.
  const bool is_whole = Size{mapping.x.resized, mapping.y.resized} == output_;
  if (is_whole && steps.reduced.area() <= output_.area()) return steps;
  steps.resize = mapping;
  steps.prepared = output_;
  return steps;
}

std::string Preparation::key() const {
  const auto text = [](Size size) {
    return size.width == size.height ? std::to_string(size.width)
                                     : fmt::format("{}x{}", size.height, size.width);
  };
  return fmt::format("{} {} {} {} {} {} {} {} {} {}{}", decoding_.channels, decoding_.ranges,
                     decoding_.bands, decoding_.background ? *decoding_.background : -1,
                     text(output_), text(cover_), stretches_, keeps_size_, full_resolution_,
                     smallest_crop_.value_or(0), pads_ ? " letterbox" : "");
}

}  // namespace ferry::detail
