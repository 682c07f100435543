#pragma once

#include <ferry/image/jpeg/job.h>
#include <ferry/kernels/launch.h>

namespace ferry::kernels {

// Runs every stage of the jobs. The list, and all that it points to, is on the device.
void decode_jpegs(const jpeg::JobList& list, cudaStream_t stream);

}  // namespace ferry::kernels
