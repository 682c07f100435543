// The loader's way to Ferry's CUDA kernels, which a build may lack.
#pragma once

#include <c10/core/ScalarType.h>

#include <ferry/augment/pixel_ops.h>
#include <ferry/augment/plan.h>

struct CUstream_st;

namespace ferry::detail {

// Otherwise nothing else here may be called.
bool has_kernels();

// Where the kernels write, as float, half or bfloat16.
struct KernelOutput {
  void* data;
  c10::ScalarType dtype;
  int channels;
  CUstream_st* stream;
};

// `batch` has its plans, and no images yet. `scratch` is null unless there are ops or mixing; it
// then has room for the images, and with ops for as many again.
void launch_planned(Unfinished batch, const PixelOps* ops, uint8_t* scratch,
                    const KernelOutput& output);
void launch_finish(const Unfinished& batch, const KernelOutput& output);

}  // namespace ferry::detail
