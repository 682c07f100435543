#include <ferry/kernels/attention.h>

#include <ATen/ops/empty_like.h>
#include <c10/core/DeviceGuard.h>

#include <ferry/ops/detail/backward.h>
#include <ferry/ops/detail/fast_path.h>
#include <ferry/ops/nvcc/operands.h>

namespace ferry::fast_path {

std::optional<at::Tensor> self_attention(const at::Tensor& given, int64_t heads) {
  if (!is_packed_rows(given) || given.size(2) != 3 * heads * kernels::head_width) return {};
  const c10::DeviceGuard device(given.device());
  const int samples = static_cast<int>(given.size(0));
  const int tokens = static_cast<int>(given.size(1));
  if (!kernels::has_attention_kernels(tokens)) return {};

  const at::Tensor qkv = dense_rows(given);
  at::Tensor output = at::empty({samples, tokens, heads * kernels::head_width}, qkv.options());
  const at::Tensor log_sums = new_floats({samples, heads, tokens}, qkv);
  const kernels::Attention job{dtype_of(qkv.scalar_type()), samples,      tokens,
                               static_cast<int>(heads),     pointer(qkv), pointer(output),
                               pointer<float>(log_sums)};
  kernels::attend(job, current_stream());
  if (!needs_gradient({qkv})) return output;
  // The saved tensors keep alive what `job` points to.
  record_backward("FusedAttention", {qkv}, {output}, {qkv, log_sums, output.tensor_data()},
                  [job](const BackwardCall& call) {
                    const at::Tensor incoming = dense_rows(call.gradients[0]);
                    const at::Tensor scratch = at::empty_like(call.saved[1]);
                    const at::Tensor result = at::empty_like(call.saved[0]);
                    kernels::attend_backward(job, pointer(incoming), pointer<float>(scratch),
                                             pointer(result), current_stream());
                    return Tensors{result};
                  });
  return output;
}

}  // namespace ferry::fast_path
