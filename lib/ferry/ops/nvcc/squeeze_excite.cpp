// The sweeps over the batch are ours; the two small layers between them run in fp32 on ATen.
#include <ATen/ops/hardsigmoid.h>
#include <ATen/ops/hardsigmoid_backward.h>
#include <ATen/ops/sigmoid_backward.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/silu_backward.h>
#include <ATen/ops/threshold_backward.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/GradMode.h>

#include <ferry/ops/detail/backward.h>
#include <ferry/ops/detail/fast_path.h>
#include <ferry/ops/nvcc/operands.h>
#include <ferry/tensor/autocast.h>

namespace ferry::fast_path {
namespace {

bool is_matrix(const Convolution& conv, int64_t in, int64_t out, at::Device device) {
  return is_float_on(conv.weight, device) && is_float_on(conv.bias, device) &&
         conv.weight.is_contiguous() && conv.weight.sizes() == at::IntArrayRef{out, in, 1, 1} &&
         conv.padding == 0;
}

float share_of_pixel(const kernels::Extent& extent) {
  return 1.0F / static_cast<float>(extent.height * extent.width);
}

enum SqueezeExciteSaved {
  saved_features,
  saved_reduce,
  saved_expand,
  saved_means,
  saved_before,
  saved_hidden,
  saved_expanded,
  saved_gate
};

Tensors squeeze_excite_backward(GateActivations activations, const BackwardCall& call) {
  const auto [relu, hard] = activations;
  const Autocast fp32(at::kCUDA, at::kFloat);
  const Tensors& saved = call.saved;
  const at::Tensor& input = saved[saved_features];
  const at::Tensor& gate = saved[saved_gate];
  const at::Tensor incoming = dense(call.gradients[0]);
  const kernels::Extent extent = extent_of(input);

  const at::Tensor of_gate = new_floats(gate.sizes(), input);
  kernels::sum_pixels(extent, pointer(incoming), pointer(input), 1, pointer<float>(of_gate),
                      current_stream());
  const at::Tensor of_expanded =
      hard ? at::hardsigmoid_backward(of_gate.div_(gate), saved[saved_expanded])
           : at::sigmoid_backward(of_gate, gate);
  const at::Tensor of_hidden = of_expanded.mm(saved[saved_expand].flatten(1));
  const at::Tensor of_reduced = relu ? at::threshold_backward(of_hidden, saved[saved_before], 0)
                                     : at::silu_backward(of_hidden, saved[saved_before]);
  const at::Tensor of_means = of_reduced.mm(saved[saved_reduce].flatten(1)).contiguous();
  const at::Tensor of_input = new_batch(extent, input);
  kernels::gate_pixels(extent, pointer(incoming), pointer<float>(gate), pointer<float>(of_means),
                       share_of_pixel(extent), pointer(of_input), current_stream());

  const auto shaped_as = [](const at::Tensor& matrix, const at::Tensor& weight) {
    return matrix.as_strided(weight.sizes(), weight.strides());
  };
  return {of_input, shaped_as(of_reduced.t().mm(saved[saved_means]), saved[saved_reduce]),
          of_reduced.sum(0),
          shaped_as(of_expanded.t().mm(saved[saved_hidden]), saved[saved_expand]),
          of_expanded.sum(0)};
}

}  // namespace

std::optional<at::Tensor> squeeze_excite(const at::Tensor& given, const Convolution& reduce,
                                         const Convolution& expand, GateActivations activations) {
  const auto [relu, hard] = activations;
  if (!is_packed_batch(given) || !is_batch(reduce.weight)) return {};
  const int64_t channels = given.size(1);
  const int64_t narrow = reduce.weight.size(0);
  if (!is_matrix(reduce, channels, narrow, given.device()) ||
      !is_matrix(expand, narrow, channels, given.device()))
    return {};

  const c10::DeviceGuard device(given.device());
  const at::Tensor input = dense(given);
  const kernels::Extent extent = extent_of(input);
  at::Tensor output = new_batch(extent, input);
  Tensors saved;
  {
    const c10::NoGradGuard no_grad;
    const Autocast fp32(at::kCUDA, at::kFloat);
    const at::Tensor means = new_floats({extent.images, channels}, input);
    kernels::sum_pixels(extent, pointer(input), nullptr, share_of_pixel(extent),
                        pointer<float>(means), current_stream());
    const at::Tensor before = reduce.bias.addmm(means, reduce.weight.flatten(1).t());
    const at::Tensor hidden = relu ? before.relu() : at::silu(before);
    const at::Tensor expanded = expand.bias.addmm(hidden, expand.weight.flatten(1).t());
    const at::Tensor gate = (hard ? at::hardsigmoid(expanded) : expanded.sigmoid()).contiguous();
    kernels::gate_pixels(extent, pointer(input), pointer<float>(gate), nullptr, 0, pointer(output),
                         current_stream());
    // The next layer keeps the output anyway, and it is the input times the gate. Where a hard
    // gate is 0, so is its gradient.
    saved = {hard ? output.tensor_data() : input,
             reduce.weight,
             expand.weight,
             means,
             before,
             hidden,
             expanded,
             gate};
  }
  const Tensors inputs{input, reduce.weight, reduce.bias, expand.weight, expand.bias};
  if (needs_gradient(inputs)) {
    record_backward("FusedSqueezeExcite", inputs, {output}, saved,
                    std::bind_front(squeeze_excite_backward, activations));
  }
  return output;
}

}  // namespace ferry::fast_path
