// Layouts for segmentation, in which each image has a mask.
#pragma once

#include <ferry/data/detail/layout.h>

namespace ferry::detail {

// Pairs images with masks by their names: in folders such as images/ and masks/, train/ and
// trainannot/, Pascal VOC's, those that `options` name, or side by side with a suffix.
Layout read_masked_images(const Origin& origin, const SourceOptions& options);

// Small scenes of a few digits each, whose masks give each stroke its digit's class.
Layout compose_scenes(const Layout& digits);

}  // namespace ferry::detail
