#pragma once

#include <string>

#include <ferry/data/dataset.h>
#include <ferry/image/decode.h>

namespace ferry::report {

constexpr int kThumbnailSide = 128;

// Returns a small copy of a sample, in grey or colour. An unreadable sample is an Error.
Image thumbnail(const Dataset& samples, uint32_t sample, const DecodeOptions& decoding);

}  // namespace ferry::report
