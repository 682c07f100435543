#include <ferry/feed/detail/preparation.h>

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include <ferry/image/resize.h>

namespace ferry::detail {
namespace {

constexpr int kMaxReduction = 64;

}  // namespace

Preparation::Preparation(const LoaderOptions& options, Split split)
    : decoding_{*options.channels, *options.intensity_range},
      side_(*options.image_size),
      short_side_(static_cast<int>(std::lround(side_ / *options.center_crop))),
      stretches_(options.augment.crop == Crop::none),
      keeps_size_(options.augment.crop == Crop::scaled),
      full_resolution_(options.full_resolution || keeps_size_) {
  if (split == Split::training && options.augment.crop == Crop::random_resized) {
    smallest_crop_ = options.augment.crop_scale[0];
  }
}

// The smallest random crop still needs no enlarging; a fixed resize still has as much to do as it
// has for a photo of ImageNet's size, so that its filter decides the result.
bool Preparation::is_enough(Size size) const {
  const int shorter = std::min(size.width, size.height);
  if (!smallest_crop_) return shorter >= 2 * short_side_;
  return shorter >= side_ && static_cast<double>(size.area()) * *smallest_crop_ >= side_ * side_;
}

// Rounded as torchvision's Resize and CenterCrop round.
Mapping Preparation::centre_crop(Size size) const {
  const int shorter = std::min(size.width, size.height);
  const auto axis = [&](int length) {
    const auto resized = static_cast<int>(int64_t{length} * short_side_ / shorter);
    return Axis{length, resized, static_cast<int>(std::nearbyint((resized - side_) / 2.0))};
  };
  return {axis(size.width), axis(size.height)};
}

Preparation::Steps Preparation::steps_for(Size upright) const {
  Steps steps;
  while (!full_resolution_ && steps.reduction < kMaxReduction &&
         is_enough(reduced_size(upright, 2 * steps.reduction))) {
    steps.reduction *= 2;
  }
  steps.reduced = steps.prepared = reduced_size(upright, steps.reduction);
  if (sizes_vary()) return steps;

  const Size output{side_, side_};
  const Mapping mapping = stretches_ ? stretch(steps.reduced, output) : centre_crop(steps.reduced);
  // A small image that is only enlarged takes less room as it is.
  const bool is_whole = mapping.x.resized == side_ && mapping.y.resized == side_;
  if (is_whole && steps.reduced.area() <= output.area()) return steps;
  steps.resize = mapping;
  steps.prepared = output;
  return steps;
}

std::string Preparation::key() const {
  return fmt::format("{} {} {} {} {} {} {} {} {}", decoding_.channels, decoding_.intensity_range[0],
                     decoding_.intensity_range[1], side_, short_side_, stretches_, keeps_size_,
                     full_resolution_, smallest_crop_.value_or(0));
}

}  // namespace ferry::detail
