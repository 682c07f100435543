#include <ferry/kernels/attention.h>

#include <ATen/ops/empty_like.h>
#include <c10/core/DeviceGuard.h>

#include <ferry/ops/detail/backward.h>
#include <ferry/ops/detail/fast_path.h>
#include <ferry/ops/nvcc/operands.h>

namespace ferry::fast_path {
namespace {

// `starts` is undefined unless the samples are packed.
std::optional<at::Tensor> attend(const at::Tensor& given, int64_t samples, int64_t tokens,
                                 int64_t heads, const at::Tensor& starts, double dropout) {
  if (!is_packed_rows(given) || given.size(-1) != 3 * heads * kernels::head_width) return {};
  const c10::DeviceGuard device(given.device());
  if (!kernels::has_attention_kernels(static_cast<int>(tokens))) return {};

  const at::Tensor qkv = dense_rows(given);
  std::vector<int64_t> sizes = qkv.sizes().vec();
  sizes.back() /= 3;
  at::Tensor output = at::empty(sizes, qkv.options());
  // The kernels do not write the rows after the last sample.
  if (starts.defined()) output.zero_();
  const at::Tensor log_sums = new_floats({samples, heads, tokens}, qkv);
  const at::Tensor seed = new_seed(dropout, qkv);
  const kernels::Attention job{.dtype = dtype_of(qkv.scalar_type()),
                               .samples = static_cast<int>(samples),
                               .tokens = static_cast<int>(tokens),
                               .heads = static_cast<int>(heads),
                               .qkv = pointer(qkv),
                               .output = pointer(output),
                               .log_sums = pointer<float>(log_sums),
                               .starts = pointer<int>(starts),
                               .dropout = {pointer<int64_t>(seed), static_cast<float>(dropout)}};
  kernels::attend(job, current_stream());
  if (!needs_gradient({qkv})) return output;
  // The saved tensors keep alive what `job` points to.
  record_backward("FusedAttention", {qkv}, {output},
                  {qkv, log_sums, output.tensor_data(), starts, seed},
                  [job](const BackwardCall& call) {
                    const at::Tensor incoming = dense_rows(call.gradients[0]);
                    const at::Tensor scratch = at::empty_like(call.saved[1]);
                    const at::Tensor result = at::empty_like(call.saved[0]);
                    if (job.starts != nullptr) result.zero_();
                    kernels::attend_backward(job, pointer(incoming), pointer<float>(scratch),
                                             pointer(result), current_stream());
                    return Tensors{result};
                  });
  return output;
}

}  // namespace

std::optional<at::Tensor> self_attention(const at::Tensor& qkv, int64_t heads) {
  return attend(qkv, qkv.size(0), qkv.size(1), heads, {}, 0);
}

std::optional<at::Tensor> packed_attention(const at::Tensor& qkv, const Packing& packing,
                                           int64_t heads, double dropout) {
  return attend(qkv, packing.mask.size(0), packing.mask.size(1), heads, packing.starts, dropout);
}

}  // namespace ferry::fast_path
