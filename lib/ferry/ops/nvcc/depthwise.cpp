#include <ferry/ops/nvcc/depthwise.h>

#include <ATen/ops/empty_like.h>

#include <ferry/kernels/depthwise.h>
#include <ferry/ops/detail/backward.h>
#include <ferry/ops/nvcc/operands.h>
#include <ferry/ops/nvcc/side_job.h>

namespace ferry::fast_path {
namespace {

bool covers_depthwise(const at::Tensor& input, const Convolution& conv) {
  const int64_t channels = input.size(1);
  const int64_t side = conv.weight.size(2);
  return channels % 8 == 0 && conv.groups == channels &&
         (side == 3 || side == 5 || (side == 7 && conv.stride == 1)) &&
         conv.weight.sizes() == at::IntArrayRef{channels, 1, side, side} &&
         conv.padding == side / 2 && conv.dilation == 1 && conv.stride <= 2;
}

void record_depthwise(const kernels::Depthwise& shape, const at::Tensor& input,
                      const at::Tensor& master, const at::Tensor& taps, const at::Tensor& output) {
  const auto job = std::make_shared<SideJob>();
  const at::Tensor late = job->joined_before_gradient_of(master);
  const auto backward = [shape, job](const BackwardCall& call) {
    const at::Tensor incoming = dense(call.gradients[0]);
    const at::Tensor source = call.saved[0];
    Tensors results(2);
    if (call.wanted[0]) {
      results[0] = new_batch(shape.input, source);
      kernels::depthwise_input_gradient(shape, pointer(incoming), pointer(call.saved[1]),
                                        pointer(results[0]), current_stream());
    }
    if (call.wanted[1]) {
      results[1] = at::empty_like(call.saved[2]);
      const at::Tensor scratch = new_floats(kernels::depthwise_scratch(shape), source);
      job->start(current_stream(), [=, result = results[1]](cudaStream_t stream) {
        kernels::depthwise_weight_gradient(shape, pointer(source), pointer(incoming),
                                           pointer<float>(scratch), pointer<float>(result), stream);
      });
    }
    return results;
  };
  record_backward("DepthwiseConvolution", {input, late}, {output}, {input, taps, master}, backward);
}

}  // namespace

std::optional<at::Tensor> convolve_depthwise(const at::Tensor& given, const Convolution& conv,
                                             at::ScalarType type) {
  if (!covers_depthwise(given, conv)) return {};
  const at::Tensor input = dense(given.to(type));
  const kernels::Depthwise shape{extent_of(input), static_cast<int>(conv.weight.size(2)),
                                 static_cast<int>(conv.stride)};
  const at::Tensor taps = at::empty({conv.weight.numel()}, input.options());
  at::Tensor output = new_batch(shape.output(), input);
  kernels::arrange_taps(shape, pointer<float>(conv.weight), pointer(taps), current_stream());
  kernels::depthwise_forward(shape, pointer(input), pointer(taps), pointer(output),
                             current_stream());
  if (needs_gradient({input, conv.weight}))
    record_depthwise(shape, input, conv.weight, taps, output);
  return output;
}

}  // namespace ferry::fast_path
