#pragma once

#include <ferry/image/decode.h>
#include <ferry/loader/host/options.h>

namespace ferry {

// `options` are fitted.
DecodeOptions decoding_of(const LoaderOptions& options);

// Returns the number of bands of the first few images, if they agree and are not grey or colour.
std::optional<int> count_bands(const Dataset& dataset);

}  // namespace ferry
