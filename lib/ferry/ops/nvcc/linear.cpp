// Matrix products are cuBLAS's. What is Ferry's here is where their operands come from.
#include <ATen/ops/linear.h>

#include <ATen/ops/addmm.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/mm.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/GradMode.h>
#include <c10/cuda/CUDAGuard.h>

#include <ferry/ops/detail/backward.h>
#include <ferry/ops/detail/fast_path.h>
#include <ferry/ops/nvcc/operands.h>
#include <ferry/ops/nvcc/side_job.h>
#include <ferry/tensor/autocast.h>
#include <ferry/tensor/half_weights.h>

namespace ferry::fast_path {
namespace {

at::Tensor as_matrix(const at::Tensor& rows) { return rows.view({-1, rows.size(-1)}); }

Tensors linear_backward(const std::shared_ptr<SideJob>& job, const BackwardCall& call) {
  const at::Tensor incoming = as_matrix(dense_rows(call.gradients[0]));
  const at::Tensor& input = call.saved[0];
  const at::Tensor& weight = call.saved[3];
  Tensors results(3);
  if (call.wanted[0]) {
    results[0] = at::empty_like(input);
    at::Tensor matrix = as_matrix(results[0]);
    at::mm_out(matrix, incoming, weight);
  }
  if (!call.wanted[1] && !call.wanted[2]) return results;
  const kernels::Rows rows = rows_of(incoming);
  if (call.wanted[1]) results[1] = new_floats(weight.sizes(), input);
  if (call.wanted[2]) results[2] = new_floats(rows.width, input);
  const at::Tensor scratch = new_floats(call.wanted[2] ? kernels::column_scratch(rows) : 0, input);
  job->start(current_stream(),
             [=, of_weight = results[1], of_bias = results[2]](cudaStream_t stream) mutable {
               if (of_bias.defined()) {
                 kernels::sum_columns(rows, pointer(incoming), pointer<float>(of_bias),
                                      pointer<float>(scratch), stream);
               }
               if (!of_weight.defined()) return;
               const c10::cuda::CUDAStreamGuard side(
                   c10::cuda::getStreamFromExternal(stream, input.device().index()));
               at::mm_out(of_weight, incoming.t(), as_matrix(input), at::kFloat);
             });
  return results;
}

}  // namespace

std::optional<at::Tensor> linear_layer(const at::Tensor& given, const at::Tensor& master,
                                       const at::Tensor& bias) {
  const at::ScalarType type = Autocast::current(at::kCUDA);
  const bool covered = is_half(type) && is_float_on(master, given.device()) && master.dim() == 2 &&
                       master.is_contiguous() && given.dim() >= 2 && given.numel() > 0 &&
                       given.scalar_type() != at::kDouble && master.size(1) == given.size(-1) &&
                       master.size(0) % 8 == 0 &&
                       given.numel() / master.size(1) * master.size(0) < most_elements &&
                       (!bias.defined() || is_channel_vector(bias, master.t()));
  if (!covered) return {};
  const c10::DeviceGuard device(given.device());
  const at::Tensor input = dense_rows(given.to(type));
  const at::Tensor weight = half_weight(master, type);
  std::vector<int64_t> sizes = input.sizes().vec();
  sizes.back() = weight.size(0);
  at::Tensor output = at::empty(sizes, input.options());
  {
    const c10::NoGradGuard no_grad;
    at::Tensor matrix = as_matrix(output);
    const at::Tensor rows = as_matrix(input.detach());
    bias.defined() ? at::addmm_out(matrix, bias.to(type), rows, weight.t())
                   : at::mm_out(matrix, rows, weight.t());
  }
  if (!needs_gradient({input, master, bias})) return output;
  const auto job = std::make_shared<SideJob>();
  const Tensors inputs{input, job->joined_before_gradient_of(master),
                       job->joined_before_gradient_of(bias)};
  record_backward("FusedLinear", inputs, {output}, {input, master, bias, weight},
                  std::bind_front(linear_backward, job), [type](const Tensors& saved) {
                    const Autocast autocast(at::kCUDA, type);
                    return at::linear(saved[0], saved[1], saved[2]);
                  });
  return output;
}

// The few channels of an image would leave the tensor cores idle in a convolution. So each patch
// becomes a row, padded to a multiple of 8 values.
std::optional<at::Tensor> embed_patches(const at::Tensor& images, const at::Tensor& weight) {
  const at::ScalarType type = Autocast::current(at::kCUDA);
  if (!is_half(type) || !is_batch(images) || !is_batch(weight) || images.size(1) % 8 == 0 ||
      weight.size(1) != images.size(1) || weight.size(2) != weight.size(3) ||
      std::min(images.size(2), images.size(3)) < weight.size(2) || needs_gradient({images})) {
    return {};
  }
  const int64_t side = weight.size(2);
  const at::Tensor patches =
      images.unfold(2, side, side).unfold(3, side, side).permute({0, 2, 3, 4, 5, 1});
  const int64_t length = side * side * images.size(1);
  const int64_t padding = -length & 7;
  const at::Tensor rows =
      at::empty({patches.size(0), patches.size(1), patches.size(2), length + padding},
                images.options().dtype(type));
  rows.narrow(3, 0, length).view(patches.sizes()).copy_(patches);
  rows.narrow(3, length, padding).zero_();
  const at::Tensor filters = weight.permute({0, 2, 3, 1}).flatten(1);
  return linear_layer(rows, at::constant_pad_nd(filters, {0, padding}), {});
}

}  // namespace ferry::fast_path
