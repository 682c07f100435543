#include <ferry/ops/nvcc/normalize.h>

#include <c10/core/DeviceGuard.h>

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

Tensors normalize_backward(const BackwardCall& call, kernels::Nonlinearity nonlinearity,
                           bool had_residual) {
  const NormGradients gradients(call, nonlinearity, had_residual);
  const at::Tensor& input = call.saved[saved_input];
  const at::Tensor& taps = call.saved[saved_taps];
  const at::Tensor result = call.wanted[0] ? new_batch(extent_of(input), input) : at::Tensor();
  if (result.defined() && taps.defined()) {
    kernels::pooled_input_gradient(extent_of(input), pointer(input),
                                   {gradients.job, pointer<uint8_t>(taps)}, pointer(result),
                                   current_stream());
  } else if (result.defined()) {
    kernels::input_gradient(gradients.job, pointer(result), current_stream());
  }
  return {result, gradients.weight, gradients.bias, had_residual ? gradients.inner : at::Tensor()};
}

}  // namespace

NormGradients::NormGradients(const BackwardCall& call, kernels::Nonlinearity nonlinearity,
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
  inner = write_inner ? new_batch(extent, input) : gradient;
  weight = new_floats(extent.channels, input);
  bias = new_floats(extent.channels, input);
  slopes = new_floats({kernels::backward_rows, extent.channels}, input);
  const at::Tensor scratch = new_floats(kernels::reduction_scratch(extent), input);

  job = {.extent = extent,
         .input = pointer(summed),
         .table = pointer<float>(saved[saved_table]),
         .nonlinearity = nonlinearity,
         .mask = pointer<uint8_t>(saved[saved_mask]),
         .residual = pointer(saved[saved_residual]),
         .gradient = pointer(gradient),
         .second_gradient = pointer(second),
         .inner_gradient = write_inner ? pointer(inner) : nullptr,
         .weight_gradient = pointer<float>(weight),
         .bias_gradient = pointer<float>(bias),
         .slopes = pointer<float>(slopes)};
  kernels::sum_gradients(job, extent_of(input).rows(), pointer<float>(scratch), current_stream());
}

Normalized apply_normalization(const at::Tensor& input, const at::Tensor& table,
                               const Normalization& norm, const Epilogue& then,
                               bool differentiate) {
  const at::Tensor residual = dense(then.residual);
  const kernels::Extent extent = extent_of(input);
  Tensors saved(saved_count);
  saved[saved_input] = input;
  saved[saved_table] = table;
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
                                 .table = pointer<float>(table),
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
  return {{output, differentiate ? output.tensor_data() : output}, saved};
}

std::optional<Features> normalize(const at::Tensor& given, const Normalization& norm,
                                  const Epilogue& then) {
  if (!covers_normalization(given, norm, then)) return {};
  const bool differentiate = needs_gradient({given, norm.weight, norm.bias, then.residual});
  if (differentiate && !norm.training) return {};

  const c10::DeviceGuard device(given.device());
  const at::Tensor input = dense(given);
  at::Tensor table;
  if (norm.training) {
    const kernels::Extent extent = extent_of(input);
    table = new_floats({kernels::forward_rows, extent.channels}, input);
    const at::Tensor scratch = new_floats(kernels::reduction_scratch(extent), input);
    kernels::batch_statistics(extent, pointer(input), state_of(norm), pointer<float>(table),
                              pointer<float>(scratch), current_stream());
  }
  const auto [features, saved] = apply_normalization(input, table, norm, then, differentiate);
  if (!differentiate) return features;

  record_backward("FusedBatchNorm", {input, norm.weight, norm.bias, then.residual},
                  {features.main, features.skip}, saved,
                  [nonlinearity = nonlinearity_of(then.activation),
                   had_residual = then.residual.defined()](const BackwardCall& call) {
                    return normalize_backward(call, nonlinearity, had_residual);
                  });
  return features;
}

}  // namespace ferry::fast_path
