#include <ferry/augment/options.h>

#include <ferry/config/keys.h>

namespace ferry {

void declare(Keys& keys, AugmentOptions& options) {
  const Range probability = Range::between(0, 1);
  keys.choose<Crop>("crop", options.crop,
                    {{"auto", Crop::automatic},
                     {"random_resized", Crop::random_resized},
                     {"padded", Crop::padded},
                     {"scaled", Crop::scaled},
                     {"center", Crop::center},
                     {"none", Crop::none}});
  keys.add("crop_scale", options.crop_scale, {.low = 0, .high = 1, .low_included = false});
  keys.add("crop_ratio", options.crop_ratio, Range::between(0.01, 100));
  keys.add("scale_jitter", options.scale_jitter, Range::between(0.01, 100));
  keys.add("padding", options.padding, Range::between(0, 4096));
  keys.add("flip", options.flip, probability);
  keys.add("vertical_flip", options.vertical_flip, probability);
  keys.add("rotate", options.rotate, Range::between(0, 180));
  keys.add("translate", options.translate, Range::between(0, 1));
  keys.add("shear", options.shear, Range::between(0, 80));
  keys.add("zoom", options.zoom, Range::between(0.01, 100));
  keys.add("trivial_augment", options.trivial_augment);
  keys.add("brightness", options.brightness, Range::between(0, 10));
  keys.add("contrast", options.contrast, Range::between(0, 10));
  keys.add("saturation", options.saturation, Range::between(0, 10));
  keys.add("hue", options.hue, Range::between(0, 0.5));
  keys.add("erase", options.erase, probability);
  keys.add("mixup", options.mixup, Range::between(0, 100));
  keys.add("cutmix", options.cutmix, Range::between(0, 100));
}

}  // namespace ferry
