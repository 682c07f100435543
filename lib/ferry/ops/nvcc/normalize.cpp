#include <c10/core/DeviceGuard.h>

#include <ferry/ops/detail/backward.h>
#include <ferry/ops/detail/fast_path.h>
#include <ferry/ops/nvcc/operands.h>

namespace ferry::fast_path {
namespace {

kernels::Nonlinearity nonlinearity_of(Activation activation) {
  if (activation == Activation::relu) return kernels::Nonlinearity::relu;
  if (activation == Activation::hardswish) return kernels::Nonlinearity::hardswish;
  return activation == Activation::silu ? kernels::Nonlinearity::silu : kernels::Nonlinearity::none;
}

bool covers_normalization(const at::Tensor& input, const Normalization& norm,
                          const Epilogue& then) {
  if (!is_packed_batch(input) || !covers(norm, input.size(1), input.device())) return false;
  if (norm.training && input.numel() == input.size(1)) return false;
  const at::Tensor& residual = then.residual;
  if (then.max_pool) return then.activation == Activation::relu && !residual.defined();
  return !residual.defined() ||
         (is_like(residual, input) && then.activation != Activation::hardswish);
}

// What backward reads. Only the first two are always defined.
enum NormalizeSaved {
  saved_input,
  saved_table,
  saved_mask,
  saved_residual,
  saved_winners,
  saved_taps,
  saved_count
};

Tensors normalize_backward(const BackwardCall& call, kernels::Nonlinearity nonlinearity,
                           bool had_residual) {
  const Tensors& saved = call.saved;
  const at::Tensor& input = saved[saved_input];
  const bool pooled = saved[saved_winners].defined();
  // Only a pool's winners have a gradient, so the sums need not visit the rest.
  const at::Tensor& summed = pooled ? saved[saved_winners] : input;
  const kernels::Extent extent = extent_of(summed);

  at::Tensor gradient = dense(call.gradients[0]);
  at::Tensor second = dense(call.gradients[1]);
  if (!gradient.defined()) std::swap(gradient, second);
  const bool gated = nonlinearity != kernels::Nonlinearity::none;
  const bool write_inner = pooled || second.defined() || (had_residual && gated);
  const at::Tensor inner = write_inner ? new_batch(extent, input) : at::Tensor();
  const at::Tensor weight_gradient = new_floats(extent.channels, input);
  const at::Tensor bias_gradient = new_floats(extent.channels, input);
  const at::Tensor slopes = new_floats({kernels::backward_rows, extent.channels}, input);
  const at::Tensor scratch = new_floats(kernels::reduction_scratch(extent), input);

  const kernels::NormBackward job{.extent = extent,
                                  .input = pointer(summed),
                                  .table = pointer<float>(saved[saved_table]),
                                  .nonlinearity = nonlinearity,
                                  .mask = pointer<uint8_t>(saved[saved_mask]),
                                  .residual = pointer(saved[saved_residual]),
                                  .gradient = pointer(gradient),
                                  .second_gradient = pointer(second),
                                  .inner_gradient = pointer(inner),
                                  .weight_gradient = pointer<float>(weight_gradient),
                                  .bias_gradient = pointer<float>(bias_gradient),
                                  .slopes = pointer<float>(slopes)};
  const kernels::Extent whole = extent_of(input);
  kernels::sum_gradients(job, whole.rows(), pointer<float>(scratch), current_stream());

  const at::Tensor result = call.wanted[0] ? new_batch(whole, input) : at::Tensor();
  if (result.defined() && pooled) {
    kernels::pooled_input_gradient(whole, pointer(input), job, pointer<uint8_t>(saved[saved_taps]),
                                   pointer(result), current_stream());
  } else if (result.defined()) {
    kernels::input_gradient(job, pointer(result), current_stream());
  }
  const at::Tensor& residual_gradient = write_inner ? inner : gradient;
  return {result, weight_gradient, bias_gradient, had_residual ? residual_gradient : at::Tensor()};
}

}  // namespace

std::optional<Features> normalize(const at::Tensor& given, const Normalization& norm,
                                  const Epilogue& then) {
  if (!covers_normalization(given, norm, then)) return {};
  const bool differentiate = needs_gradient({given, norm.weight, norm.bias, then.residual});
  if (differentiate && !norm.training) return {};

  const c10::DeviceGuard device(given.device());
  const at::Tensor input = dense(given);
  const at::Tensor residual = dense(then.residual);
  const kernels::Extent extent = extent_of(input);
  Tensors saved(saved_count);
  saved[saved_input] = input;
  if (norm.training) {
    saved[saved_table] = new_floats({kernels::forward_rows, extent.channels}, input);
    const at::Tensor scratch = new_floats(kernels::reduction_scratch(extent), input);
    kernels::batch_statistics(extent, pointer(input), state_of(norm),
                              pointer<float>(saved[saved_table]), pointer<float>(scratch),
                              current_stream());
  }
  if (differentiate && residual.defined()) {
    if (then.activation == Activation::relu)
      saved[saved_mask] = new_bytes(input.numel() / 8, input);
    if (then.activation == Activation::silu) saved[saved_residual] = residual;
  }

  kernels::Extent result = extent;
  if (then.max_pool) {
    result.height = (extent.height + 1) / 2;
    result.width = (extent.width + 1) / 2;
  }
  const at::Tensor output = new_batch(result, input);
  const kernels::NormForward job{.extent = extent,
                                 .input = pointer(input),
                                 .table = pointer<float>(saved[saved_table]),
                                 .state = state_of(norm),
                                 .residual = pointer(residual),
                                 .nonlinearity = nonlinearity_of(then.activation),
                                 .output = pointer(output),
                                 .mask = pointer<uint8_t>(saved[saved_mask])};
  if (then.max_pool) {
    if (differentiate) {
      saved[saved_winners] = new_batch(result, input);
      saved[saved_taps] = new_bytes(output.numel(), input);
    }
    kernels::normalize_pool(job, pointer(saved[saved_winners]), pointer<uint8_t>(saved[saved_taps]),
                            current_stream());
  } else {
    kernels::normalize(job, current_stream());
  }
  if (!differentiate) return Features{output, output};

  Features features{output, output.tensor_data()};
  record_backward("FusedBatchNorm", {input, norm.weight, norm.bias, residual},
                  {features.main, features.skip}, saved,
                  [nonlinearity = job.nonlinearity,
                   had_residual = residual.defined()](const BackwardCall& call) {
                    return normalize_backward(call, nonlinearity, had_residual);
                  });
  return features;
}

}  // namespace ferry::fast_path
