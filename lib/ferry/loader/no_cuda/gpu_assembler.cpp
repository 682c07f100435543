#include <ferry/base/error.h>
#include <ferry/loader/assembler.h>

namespace ferry::detail {

std::unique_ptr<Assembler> make_gpu_assembler(Feed& /*feed*/, at::Device /*device*/,
                                              at::ScalarType /*dtype*/) {
  throw InputError("this build's libtorch has no CUDA", "use device=cpu");
}

at::Tensor normalize_with_kernel(const at::Tensor& /*images*/,
                                 const PixelScaling& /*normalization*/, at::ScalarType /*dtype*/) {
  return {};
}

}  // namespace ferry::detail
