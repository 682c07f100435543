#pragma once

#include <c10/core/Device.h>

#include <memory>

#include <ferry/feed/device_decoder.h>
#include <ferry/feed/options.h>

namespace ferry::detail {

// Throws an Error if the library cannot be loaded, or the card lacks that backend.
std::unique_ptr<DeviceDecoder> make_nvjpeg_decoder(Nvjpeg backend, c10::Device device);

}  // namespace ferry::detail
