#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <mutex>

#include <ferry/base/log.h>
#include <ferry/data/record_pixels.h>
#include <ferry/loader/host/decoding.h>
#include <ferry/loader/host/detail/survey.h>
#include <ferry/loader/host/output_size.h>

namespace ferry {
namespace {

using detail::Survey;

// Enough to tell photos from thumbnails; more before concluding that no image has colour, and for
// the range of 16-bit values and the mean.
constexpr size_t kFewSamples = 32;
constexpr size_t kMoreSamples = 128;
constexpr size_t kManySamples = 512;

constexpr int kLargestThumbnail = 128;
constexpr int kPhotoSize = 224;
constexpr int kLargestScaledCrop = 512;

int long_side(const Survey& survey) {
  return std::max(survey.typical().width, survey.typical().height);
}

bool has_thumbnails(const Survey& survey) { return long_side(survey) <= kLargestThumbnail; }

// A multiple of the stride of most segmentation models.
int scaled_crop_side(Size typical) {
  const int shorter = std::min(typical.width, typical.height);
  return shorter < 32 ? shorter : std::min(kLargestScaledCrop, shorter / 32 * 32);
}

void measure_statistics(LoaderOptions& options, const Dataset& dataset, size_t count) {
  // Integers, so that the order of the threads does not matter.
  struct Sums {
    uint64_t count = 0;
    uint64_t values = 0;
    uint64_t squares = 0;
  };
  const int channels = *options.channels;
  const DecodeOptions decoding = decoding_of(options);
  std::vector<Sums> sums(channels);
  std::mutex mutex;
  detail::visit_samples(dataset, count, [&](size_t index) {
    Record record;
    dataset.read(index, record);
    ImageDecoder decoder(decoding);
    const ImageView image = detail::decode_record(decoder, record, at_least(kMaxImageSide));
    const int step = std::max(1, image.size.height / kLargestThumbnail);
    const std::lock_guard lock(mutex);
    for (int y = 0; y < image.size.height; y += step) {
      for (int x = 0; x < image.size.width; x += step) {
        for (int c = 0; c < channels; ++c) {
          const uint64_t value = image.row(y)[x * channels + c];
          sums[c] = {sums[c].count + 1, sums[c].values + value, sums[c].squares + value * value};
        }
      }
    }
  });
  const auto rounded = [](double level) { return std::round(level / 255 * 1000) / 1000; };
  std::vector<double> means;
  std::vector<double> deviations;
  for (const Sums& sum : sums) {
    const double mean = static_cast<double>(sum.values) / static_cast<double>(sum.count);
    const double square = static_cast<double>(sum.squares) / static_cast<double>(sum.count);
    means.push_back(rounded(mean));
    deviations.push_back(std::max(0.01, rounded(std::sqrt(std::max(0.0, square - mean * mean)))));
  }
  if (!options.mean) options.mean = means;
  if (!options.std) options.std = deviations;
}

bool is_fitted(const LoaderOptions& options) {
  return options.image_size && options.channels && options.mean && options.std &&
         options.center_crop && options.intensity_range &&
         options.augment.crop != Crop::automatic && options.augment.padding && options.augment.flip;
}

// A crop of the model's shape shows less than half of such an image.
void warn_of_long_images(const Survey& survey, Size output) {
  std::vector<Size> long_ones = survey.sizes;
  std::erase_if(long_ones, [&](Size size) {
    const double mismatch = 1.0 * size.width * output.height / size.height / output.width;
    return mismatch >= 0.5 && mismatch <= 2;
  });
  if (4 * long_ones.size() < survey.sizes.size()) return;
  const Size image = long_ones[long_ones.size() / 2];
  const double scale = std::sqrt(1.0 * output.area() / image.area());
  const auto side = [&](int length) { return std::max(1L, std::lround(length * scale / 32)) * 32; };
  log::warn(fmt::format(
      "the crop cuts away the ends of long images, such as one {} high and {} wide. To keep them, "
      "set augment.crop=letterbox, and data.image_size=[{},{}] to waste less on padding",
      image.height, image.width, side(image.height), side(image.width)));
}

void fit_geometry(LoaderOptions& options, const Survey& survey) {
  const bool chooses_crop = options.augment.crop == Crop::automatic;
  AugmentOptions& augment = options.augment;
  // Small grey images are mostly digits and letters, which a mirror would change.
  const bool glyphs = has_thumbnails(survey) && !survey.colour && survey.images[0].bands == 1;
  if (augment.crop == Crop::automatic) {
    const Size shape = options.image_size ? output_size(options) : Size{1, 1};
    const bool has_shape =
        survey.typical().width * shape.height == survey.typical().height * shape.width;
    augment.crop = !has_thumbnails(survey) ? Crop::random_resized
                   : has_shape             ? Crop::padded
                                           : Crop::none;
  }
  if (!options.image_size) {
    options.image_size = augment.crop == Crop::scaled ? scaled_crop_side(survey.typical())
                         : has_thumbnails(survey)     ? long_side(survey)
                                                      : kPhotoSize;
  }
  if (chooses_crop && augment.crop == Crop::random_resized)
    warn_of_long_images(survey, output_size(options));
  if (!augment.padding) {
    const int side = std::min(*options.image_size, output_size(options).width);
    augment.padding = augment.crop == Crop::padded ? side / (glyphs ? 14 : 8) : 0;
  }
  if (!augment.flip) augment.flip = glyphs ? 0 : 0.5;
  if (!options.center_crop) options.center_crop = augment.crop == Crop::random_resized ? 0.875 : 1;
}

}  // namespace

void fit_to_data(LoaderOptions& options, const Dataset& train, const Dataset* val) {
  if (train.size() == 0) throw InputError("the dataset has no samples");
  if (options.image_width && !options.image_size) {
    throw InputError("`image_width` is set, and `image_size` is not", "set that to the height");
  }
  if (train.target_size() > 0 && options.balance_classes) {
    throw InputError("balanced classes need one label an image, not tags or numbers",
                     "leave out data.balance_classes; for rare tags, set loss.balance=true");
  }
  options.total_samples =
      std::max(options.total_samples, train.size() + (val != nullptr ? val->size() : 0));
  if (train.has_masks()) {
    if (options.augment.mixes() || options.balance_classes) {
      throw InputError("MixUp, CutMix and balanced classes need one label an image, not a mask",
                       "leave out augment.mixup, augment.cutmix and data.balance_classes");
    }
    detail::fit_masks(options.masks, train, val);
    if (options.augment.crop == Crop::automatic) options.augment.crop = Crop::scaled;
  }
  if (is_fitted(options)) return;

  Survey survey(train, kFewSamples);
  if (!survey.colour || survey.is_deep) survey = Survey(train, kMoreSamples);
  fit_geometry(options, survey);
  detail::fit_decoding(options, survey);
  if (options.channels == 3 && options.bands.empty() && !has_thumbnails(survey)) {
    // ImageNet's, which pretrained weights expect.
    if (!options.mean) options.mean = std::vector{0.485, 0.456, 0.406};
    if (!options.std) options.std = std::vector{0.229, 0.224, 0.225};
  } else if (!options.mean || !options.std) {
    measure_statistics(options, train, has_thumbnails(survey) ? kManySamples : kFewSamples);
  }
}

}  // namespace ferry
