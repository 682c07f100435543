#include <ferry/ops/nvcc/conv_layout.h>

#include <ATen/Context.h>

#include <ferry/ops/detail/backward.h>
#include <ferry/ops/nvcc/operands.h>
#include <ferry/tensor/autocast.h>

namespace ferry::fast_path {
namespace {

// A stride of 2 becomes a stride of 1 over blocks of 2 x 2 pixels, with the padding written out.
void regroup_first_layer(Layout& layout) {
  ConvProblem& p = layout.problem;
  const kernels::Extent weight{p.input.dtype, p.filters, p.kernel_height, p.kernel_width,
                               p.input.channels};
  if (p.stride == 2 && p.dilation == 1 && p.input.channels <= 4) {
    const kernels::Extent output = p.output();
    p.kernel_height = (p.kernel_height + 1) / 2;
    p.kernel_width = (p.kernel_width + 1) / 2;
    layout.images = {p.input, 2, p.padding, output.height + p.kernel_height - 1,
                     output.width + p.kernel_width - 1};
    p.stride = 1;
    p.padding = 0;
  } else {
    layout.images = {p.input, 1, 0, p.input.height, p.input.width};
  }
  layout.filters = {weight, layout.images->block, 0, p.kernel_height, p.kernel_width};
  p.input.height = layout.images->height;
  p.input.width = layout.images->width;
  p.input.channels = layout.images->channels();
}

bool is_countable(const kernels::Extent& extent) {
  const int64_t count = int64_t{extent.images} * extent.height * extent.width * extent.channels;
  return count > 0 && count < most_elements;
}

}  // namespace

std::optional<Layout> layout_of(const at::Tensor& input, const Convolution& conv) {
  const at::ScalarType type = Autocast::current(at::kCUDA);
  const at::Tensor& weight = conv.weight;
  const bool covered =
      is_half(type) && at::globalContext().userEnabledCuDNN() && !conv.bias.defined() &&
      is_batch(input) && (is_half(input.scalar_type()) || input.scalar_type() == at::kFloat) &&
      is_float_on(weight, input.device()) && is_batch(weight) &&
      weight.is_contiguous(at::MemoryFormat::ChannelsLast) && conv.stride > 0 &&
      conv.padding >= 0 && conv.dilation > 0 && weight.size(1) * conv.groups == input.size(1) &&
      weight.size(0) % conv.groups == 0 && weight.size(0) % 8 == 0;
  if (!covered) return {};

  const kernels::Extent filters = extent_of(weight);
  Layout layout{type,
                {ConvPass::forward, extent_of(input), filters.images, filters.height, filters.width,
                 static_cast<int>(conv.stride), static_cast<int>(conv.padding),
                 static_cast<int>(conv.dilation), static_cast<int>(conv.groups)}};
  layout.problem.input.dtype = dtype_of(type);
  if (!is_countable(layout.problem.output())) return {};
  if (input.size(1) % 8 == 0) return layout;
  if (input.size(1) > 8 || conv.groups != 1 || needs_gradient({input})) return {};
  regroup_first_layer(layout);
  return is_countable(layout.problem.input) ? std::optional(layout) : std::nullopt;
}

at::Tensor regrouped(const at::Tensor& tensor, const std::optional<kernels::Regrouping>& plan) {
  if (!plan) return tensor;
  at::Tensor result = new_batch(
      {plan->source.dtype, plan->source.images, plan->height, plan->width, plan->channels()},
      tensor);
  kernels::regroup(*plan, pointer(tensor), pointer(result), current_stream());
  return result;
}

}  // namespace ferry::fast_path
