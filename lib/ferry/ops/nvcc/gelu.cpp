#include <ATen/ops/empty_like.h>
#include <c10/core/DeviceGuard.h>

#include <ferry/ops/detail/backward.h>
#include <ferry/ops/detail/fast_path.h>
#include <ferry/ops/nvcc/operands.h>

namespace ferry::fast_path {
namespace {

Tensors gelu_backward(const BackwardCall& call) {
  const at::Tensor& input = call.saved[0];
  const at::Tensor incoming = dense_rows(call.gradients[0]);
  const kernels::Rows rows = rows_of(input);
  Tensors results{at::empty_like(input), new_floats(rows.width, input)};
  const at::Tensor scratch = new_floats(kernels::column_scratch(rows), input);
  kernels::bias_gelu_backward(rows, pointer(input), pointer<float>(call.saved[1]),
                              pointer(incoming), pointer(results[0]), pointer<float>(results[1]),
                              pointer<float>(scratch), current_stream());
  return results;
}

}  // namespace

std::optional<at::Tensor> bias_gelu(const at::Tensor& given, const at::Tensor& bias) {
  if (!is_packed_rows(given) || !is_channel_vector(bias, given)) return {};
  const c10::DeviceGuard device(given.device());
  const at::Tensor input = dense_rows(given);
  at::Tensor output = at::empty_like(input);
  kernels::bias_gelu(rows_of(input), pointer(input), pointer<float>(bias), pointer(output),
                     current_stream());
  if (needs_gradient({input, bias})) {
    record_backward("FusedGelu", {input, bias}, {output}, {input, bias}, gelu_backward);
  }
  return output;
}

}  // namespace ferry::fast_path
