// The last steps of a rendered batch without libtorch, as a Loader does them with it.
#pragma once

#include <cstdint>

#include <ferry/loader/host/host_batch.h>
#include <ferry/loader/host/options.h>

namespace ferry {

// Normalises, erases and mixes the images into N x H x W x C values.
void finish_images(const HostBatch& batch, const LoaderOptions& options, float* values);

// Writes N x H x W targets.
void finish_masks(const HostBatch& batch, int64_t* targets);

}  // namespace ferry
