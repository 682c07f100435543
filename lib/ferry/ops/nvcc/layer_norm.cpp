#include <ATen/ops/empty_like.h>
#include <ATen/ops/zeros.h>
#include <c10/core/DeviceGuard.h>

#include <ferry/ops/detail/backward.h>
#include <ferry/ops/detail/fast_path.h>
#include <ferry/ops/nvcc/operands.h>

namespace ferry::fast_path {
namespace {

bool covers_branch(const at::Tensor& stream, const Branch& branch, const LayerNormalization* norm) {
  const at::Tensor& values = branch.values;
  if (!is_packed_rows(values) || values.size(-1) > kernels::widest_layer_norm) return false;
  const auto fits = [&](const at::Tensor& vector) { return is_channel_vector(vector, values); };
  const at::Tensor& keep = branch.keep;
  return (norm == nullptr || (fits(norm->weight) && fits(norm->bias))) &&
         (!branch.bias.defined() || fits(branch.bias)) &&
         (!branch.scale.defined() || fits(branch.scale)) &&
         (!keep.defined() || (is_float_on(keep, values.device()) && keep.is_contiguous() &&
                              keep.numel() == values.size(0) && !keep.requires_grad())) &&
         (!stream.defined() || (is_float_on(stream, values.device()) &&
                                at::is_expandable_to(stream.sizes(), values.sizes())));
}

// `job` still points to the small arrays, which the saved tensors keep alive.
Tensors add_norm_backward(const kernels::AddNorm& job, const std::vector<int64_t>& sizes,
                          const at::TensorOptions& options, const BackwardCall& call) {
  const at::Tensor of_output =
      call.gradients[0].defined() ? dense_rows(call.gradients[0]) : at::zeros(sizes, options);
  const at::Tensor of_sum =
      call.gradients.size() > 1 ? dense_rows(call.gradients[1]) : at::Tensor();
  const at::Tensor of_stream = call.wanted[0] ? new_floats(sizes, of_output) : at::Tensor();
  const at::Tensor of_branch = at::empty(sizes, options);
  const at::Tensor sums = new_floats({kernels::add_norm_parameters, job.rows.width}, of_output);
  const at::Tensor scratch = new_floats(kernels::add_norm_scratch(job.rows), of_output);
  kernels::add_norm_backward(job,
                             {pointer(of_output), pointer<float>(of_sum), pointer<float>(of_stream),
                              pointer(of_branch), pointer<float>(sums), pointer<float>(scratch)},
                             current_stream());
  Tensors results{of_stream, of_branch};
  for (int row = 0; row < kernels::add_norm_parameters; ++row) {
    results.push_back(call.wanted[2 + row] ? sums.select(0, row) : at::Tensor());
  }
  return results;
}

// With `dropout`, even one of 0, the result's `skip` is the LayerNorm and not the sum.
std::optional<Features> run_add_norm(const at::Tensor& given, const Branch& branch,
                                     const LayerNormalization* norm, bool keeps_sum,
                                     std::optional<double> dropout) {
  if (!covers_branch(given, branch, norm)) return {};
  const at::Tensor values = dense_rows(branch.values);
  const c10::DeviceGuard device(values.device());
  const bool is_whole = !given.defined() || given.sizes() == values.sizes();
  const at::Tensor stream = dense_rows(is_whole ? given : given.expand_as(values));
  const kernels::Rows rows = rows_of(values);
  const LayerNormalization state = norm != nullptr ? *norm : LayerNormalization();
  const at::Tensor sum = keeps_sum ? new_floats(values.sizes(), values) : at::Tensor();
  Features output{at::empty_like(values), dropout ? at::empty_like(sum) : sum};
  const at::Tensor seed = new_seed(dropout.value_or(0), values);
  const at::Tensor moments = norm != nullptr ? new_floats({rows.count, 2}, values) : at::Tensor();
  const kernels::AddNorm job{
      .rows = rows,
      .rows_per_sample = static_cast<int>(rows.count / values.size(0)),
      .branch = pointer(values),
      .stream = pointer<float>(stream),
      .bias = pointer<float>(branch.bias),
      .scale = pointer<float>(branch.scale),
      .keep = pointer<float>(branch.keep),
      .weight = pointer<float>(state.weight),
      .shift = pointer<float>(state.bias),
      .eps = static_cast<float>(state.eps),
      .sum = pointer<float>(sum),
      .output = pointer(output.main),
      .moments = pointer<float2>(moments),
      .onward = dropout ? pointer<float>(output.skip) : nullptr,
      .dropout = {pointer<int64_t>(seed), static_cast<float>(dropout.value_or(0))}};
  kernels::add_norm(job, current_stream());

  // The parameters are in the order of AddNormParameter.
  const Tensors inputs{stream, values, state.weight, state.bias, branch.bias, branch.scale};
  if (!needs_gradient(inputs)) return output;
  Tensors saved{moments, state.weight, branch.bias, branch.scale, branch.keep, seed};
  if (!keeps_sum || branch.scale.defined()) saved.push_back(values);
  if (keeps_sum && norm != nullptr) saved.push_back(sum.tensor_data());
  record_backward("FusedLayerNorm", inputs,
                  keeps_sum ? Tensors{output.main, output.skip} : Tensors{output.main}, saved,
                  std::bind_front(add_norm_backward, job, values.sizes().vec(), values.options()));
  return output;
}

}  // namespace

std::optional<Features> add_layer_norm(const at::Tensor& stream, const Branch& branch,
                                       const LayerNormalization* norm, bool keeps_sum) {
  return run_add_norm(stream, branch, norm, keeps_sum, std::nullopt);
}

std::optional<Features> dropout_add_layer_norm(const at::Tensor& stream, const Branch& branch,
                                               const LayerNormalization& norm, double dropout) {
  return run_add_norm(stream, branch, &norm, /*keeps_sum=*/true, dropout);
}

}  // namespace ferry::fast_path
