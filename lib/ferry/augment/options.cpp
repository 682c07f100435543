#include <ferry/augment/options.h>

#include <ferry/config/keys.h>

namespace ferry {

void declare(Keys& keys, AugmentOptions& options) {
  const Range probability = Range::between(0, 1);
  keys.about("How a training image is cut to the model's size.")
      .choose<Crop>("crop", options.crop,
                    {{"auto", Crop::automatic},
                     {"random_resized", Crop::random_resized},
                     {"padded", Crop::padded},
                     {"scaled", Crop::scaled},
                     {"center", Crop::center},
                     {"letterbox", Crop::letterbox},
                     {"none", Crop::none}});
  const auto training = [&]() -> Keys& { return keys.with(detail::kTrainingOnly); };
  training()
      .about("The range of a random resized crop's fraction of the area.")
      .add("crop_scale", options.crop_scale, {.low = 0, .high = 1, .low_included = false});
  training()
      .about("The range of a random resized crop's width divided by its height.")
      .add("crop_ratio", options.crop_ratio, Range::between(0.01, 100));
  training()
      .about("The range by which an image is enlarged before a scaled crop.")
      .add("scale_jitter", options.scale_jitter, Range::between(0.01, 100));
  training()
      .about("The pixels by which a padded crop may move.")
      .add("padding", options.padding, Range::between(0, 4096));
  training().about("The probability of a left-right flip.").add("flip", options.flip, probability);
  training()
      .about("The probability of an upside-down flip.")
      .add("vertical_flip", options.vertical_flip, probability);
  training()
      .about("The largest rotation, in degrees.")
      .add("rotate", options.rotate, Range::between(0, 180));
  training()
      .about("The largest shift, as a fraction of the side.")
      .add("translate", options.translate, Range::between(0, 1));
  training()
      .about("The largest shear along x, in degrees.")
      .add("shear", options.shear, Range::between(0, 80));
  training()
      .about("The range of the random scale.")
      .add("zoom", options.zoom, Range::between(0.01, 100));
  training().about("Applies TrivialAugmentWide.").add("trivial_augment", options.trivial_augment);
  training()
      .about("Brightness changes by a factor within 1 +/- this.")
      .add("brightness", options.brightness, Range::between(0, 10));
  training()
      .about("Contrast changes by a factor within 1 +/- this.")
      .add("contrast", options.contrast, Range::between(0, 10));
  training()
      .about("Saturation changes by a factor within 1 +/- this.")
      .add("saturation", options.saturation, Range::between(0, 10));
  training()
      .about("The largest change of hue, as a fraction of the colour circle.")
      .add("hue", options.hue, Range::between(0, 0.5));
  training().about("The probability of RandomErasing.").add("erase", options.erase, probability);
  training()
      .about("MixUp's alpha; 0.2 is usual.")
      .add("mixup", options.mixup, Range::between(0, 100));
  training()
      .about("CutMix's alpha; 1 is usual.")
      .add("cutmix", options.cutmix, Range::between(0, 100));
}

}  // namespace ferry
