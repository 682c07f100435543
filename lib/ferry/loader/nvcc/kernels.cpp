#include <ferry/loader/detail/kernels.h>

#include <ferry/kernels/augment.h>

namespace ferry::detail {
namespace {

kernels::Dtype kernel_dtype(c10::ScalarType dtype) {
  if (dtype == c10::kHalf) return kernels::Dtype::f16;
  return dtype == c10::kBFloat16 ? kernels::Dtype::bf16 : kernels::Dtype::f32;
}

}  // namespace

bool has_kernels() { return true; }

void launch_planned(Unfinished batch, const PixelOps* ops, uint8_t* scratch,
                    const KernelOutput& output) {
  const kernels::Squares squares{batch.plans, batch.count, batch.width, output.channels};
  if (scratch == nullptr) {
    kernels::crop_and_normalize(squares, batch.normalization, kernel_dtype(output.dtype),
                                output.data, output.stream);
    return;
  }
  kernels::crop(squares, scratch, output.stream);
  if (ops != nullptr) {
    uint8_t* spare = scratch + batch.count * batch.pixels_each * output.channels;
    kernels::apply_ops(squares, ops, scratch, spare, output.stream);
  }
  batch.images = scratch;
  launch_finish(batch, output);
}

void launch_finish(const Unfinished& batch, const KernelOutput& output) {
  kernels::finish(batch, output.channels, kernel_dtype(output.dtype), output.data, output.stream);
}

}  // namespace ferry::detail
