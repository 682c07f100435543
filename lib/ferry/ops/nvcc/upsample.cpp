#include <c10/core/DeviceGuard.h>

#include <ferry/ops/detail/backward.h>
#include <ferry/ops/detail/fast_path.h>
#include <ferry/ops/nvcc/operands.h>

namespace ferry::fast_path {

std::optional<at::Tensor> upsample_concat(const at::Tensor& coarse, const at::Tensor& skip) {
  if (!is_packed_batch(coarse) || !is_packed_batch(skip) || coarse.dtype() != skip.dtype() ||
      coarse.device() != skip.device())
    return {};
  const kernels::Extent small = extent_of(coarse);
  const kernels::Extent fine = extent_of(skip);
  kernels::Extent joined = fine;
  joined.channels += small.channels;
  if (small.images != fine.images || small.height != (fine.height + 1) / 2 ||
      small.width != (fine.width + 1) / 2 ||
      int64_t{joined.rows()} * joined.channels >= most_elements) {
    return {};
  }

  const c10::DeviceGuard device(skip.device());
  at::Tensor output = new_batch(joined, skip);
  kernels::upsample_concat(fine, small.channels, pointer(dense(coarse)), pointer(dense(skip)),
                           pointer(output), current_stream());
  if (needs_gradient({coarse, skip})) {
    record_backward("FusedUpsampleConcat", {coarse, skip}, {output}, {},
                    [=](const BackwardCall& call) {
                      const at::Tensor incoming = dense(call.gradients[0]);
                      Tensors results{new_batch(small, incoming), new_batch(fine, incoming)};
                      kernels::split_upsampled_gradient(fine, small.channels, pointer(incoming),
                                                        pointer(results[0]), pointer(results[1]),
                                                        current_stream());
                      return results;
                    });
  }
  return output;
}

}  // namespace ferry::fast_path
