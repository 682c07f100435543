#include <ferry/train/precision.h>

#include <ferry/base/error.h>
#include <ferry/tensor/gpu.h>

namespace ferry {

Precision resolve_precision(Precision asked, c10::Device device) {
  const GpuInfo card = device.is_cuda() ? gpu_info(device) : GpuInfo{};
  if (asked == Precision::automatic) {
    return card.has_tensor_cores() ? Precision::fp16 : Precision::fp32;
  }
  const bool needs_ampere =
      asked == Precision::tf32 || (asked == Precision::bf16 && device.is_cuda());
  if (needs_ampere && card.architecture < 80) {
    throw InputError(std::string("train.precision=") + name_of(asked) +
                         " needs an RTX 30 or a later card, and this run is on " +
                         (device.is_cuda() ? card.name : "the CPU"),
                     "set train.precision=auto");
  }
  return asked;
}

c10::ScalarType dtype_of(Precision precision) {
  if (precision == Precision::fp16) return c10::kHalf;
  return precision == Precision::bf16 ? c10::kBFloat16 : c10::kFloat;
}

}  // namespace ferry
