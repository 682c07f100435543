// The loader's way to Ferry's CUDA kernels, which a build may lack.
#pragma once

#include <ferry/augment/pixel_ops.h>
#include <ferry/augment/plan.h>
#include <ferry/image/jpeg/job.h>

struct CUstream_st;

namespace ferry::detail {

// Otherwise nothing else here may be called.
bool has_kernels();

enum class FloatType { float32, float16, bfloat16 };

inline size_t bytes_of_each(FloatType type) { return type == FloatType::float32 ? 4 : 2; }

// Where the kernels write.
struct KernelOutput {
  void* data;
  FloatType dtype;
  int channels;
  CUstream_st* stream;
};

// What a planned batch needs beside its plans.
struct PlannedExtras {
  int pixel_bytes;
  // Each of these may be null. There is `scratch` with ops or mixing, twice the images' size.
  const PixelOps* ops = nullptr;
  uint8_t* scratch = nullptr;
  int64_t* mask_targets = nullptr;
};

void launch_jpegs(const jpeg::JobList& jobs, CUstream_st* stream);
// `batch` has no images yet.
void launch_planned(Unfinished batch, const PlannedExtras& extras, const KernelOutput& output);
void launch_finish(const Unfinished& batch, const KernelOutput& output);

}  // namespace ferry::detail
