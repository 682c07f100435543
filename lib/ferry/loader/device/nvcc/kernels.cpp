#include <ferry/loader/device/kernels.h>

#include <ferry/kernels/augment.h>
#include <ferry/kernels/jpeg.h>
#include <ferry/loader/host/mask_options.h>

namespace ferry::detail {
namespace {

kernels::Dtype kernel_dtype(FloatType dtype) {
  if (dtype == FloatType::float16) return kernels::Dtype::f16;
  return dtype == FloatType::bfloat16 ? kernels::Dtype::bf16 : kernels::Dtype::f32;
}

}  // namespace

bool has_kernels() { return true; }

void launch_jpegs(const jpeg::JobList& jobs, CUstream_st* stream) {
  kernels::decode_jpegs(jobs, stream);
}

void launch_planned(Unfinished batch, const PlannedExtras& extras, const KernelOutput& output) {
  const auto [pixel_bytes, ops, scratch, mask_targets] = extras;
  const auto height = static_cast<int>(batch.pixels_each / batch.width);
  const kernels::Crops crops{batch.plans, batch.count,     batch.width,
                             height,      output.channels, pixel_bytes};
  if (mask_targets != nullptr)
    kernels::crop_masks(crops, ops, kIgnoredTarget, mask_targets, output.stream);
  if (scratch == nullptr) {
    kernels::crop_and_normalize(crops, batch.normalization, kernel_dtype(output.dtype), output.data,
                                output.stream);
    return;
  }
  kernels::crop(crops, scratch, output.stream);
  if (ops != nullptr) {
    uint8_t* spare = scratch + batch.count * batch.pixels_each * output.channels;
    kernels::apply_ops(crops, ops, scratch, spare, output.stream);
  }
  batch.images = scratch;
  launch_finish(batch, output);
}

void launch_finish(const Unfinished& batch, const KernelOutput& output) {
  kernels::finish(batch, output.channels, kernel_dtype(output.dtype), output.data, output.stream);
}

}  // namespace ferry::detail
