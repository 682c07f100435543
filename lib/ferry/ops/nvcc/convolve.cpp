#include <ATen/Context.h>
#include <ATen/ops/convolution_backward.h>
#include <ATen/ops/empty_like.h>
#include <c10/core/DeviceGuard.h>

#include <ferry/ops/detail/backward.h>
#include <ferry/ops/detail/fast_path.h>
#include <ferry/ops/nvcc/conv_layout.h>
#include <ferry/ops/nvcc/conv_plans.h>
#include <ferry/ops/nvcc/depthwise.h>
#include <ferry/ops/nvcc/operands.h>
#include <ferry/ops/nvcc/scoring.h>
#include <ferry/ops/nvcc/side_job.h>
#include <ferry/tensor/half_weights.h>

namespace ferry::fast_path {
namespace {

const ConvPlan* plan_for(const ConvProblem& problem, const ConvBuffers& buffers, bool training) {
  const at::Context& context = at::globalContext();
  return find_plan(problem, {context.deterministicCuDNN() || context.deterministicAlgorithms(),
                             training, buffers, current_stream()});
}

// Returns false if cuDNN has no plan.
bool run(const ConvProblem& problem, const ConvBuffers& buffers, const at::Tensor& beside,
         bool training) {
  const ConvPlan* plan = plan_for(problem, buffers, training);
  if (plan == nullptr) return false;
  run_plan(*plan, buffers, pointer(new_bytes(workspace_bytes(*plan), beside)), current_stream());
  return true;
}

// One backward pass of a convolution. The tensors are 16-bit, and regrouped where that applies.
struct Gradients {
  const Layout& layout;
  at::Tensor input;
  at::Tensor weight;
  at::Tensor incoming;

  at::Tensor by_aten(bool of_input) const {
    const ConvProblem& p = layout.problem;
    const auto all = at::convolution_backward(
        incoming, input, weight, std::nullopt, {p.stride, p.stride}, {p.padding, p.padding},
        {p.dilation, p.dilation}, false, {0, 0}, p.groups, {of_input, !of_input, false});
    return dense(of_input ? std::get<0>(all) : std::get<1>(all));
  }

  at::Tensor of_input() const {
    const at::Tensor result = new_batch(layout.problem.input, input);
    const ConvBuffers buffers{pointer(result), pointer(weight), pointer(incoming)};
    return run(layout.problem.as(ConvPass::input_gradient), buffers, input, true) ? result
                                                                                  : by_aten(true);
  }

  // Both of these start `job`, which fills `result`.
  void of_stem_weight(SideJob& job, const at::Tensor& result) const {
    const kernels::Extent extent = layout.problem.input;
    const at::Tensor scratch = new_floats(kernels::stem_gradient_scratch(extent), input);
    job.start(current_stream(), [=, images = input, gradient = incoming](cudaStream_t stream) {
      kernels::stem_weight_gradient(extent, pointer(images), pointer(gradient), nullptr,
                                    static_cast<int>(result.size(1)), pointer<float>(scratch),
                                    pointer<float>(result), stream);
    });
  }

  void of_weight(SideJob& job, const at::Tensor& result) const {
    if (layout.is_stem()) return of_stem_weight(job, result);
    at::Tensor narrow = new_batch(extent_of(weight), weight);
    const ConvBuffers buffers{pointer(input), pointer(narrow), pointer(incoming)};
    const ConvPlan* plan = plan_for(layout.problem.as(ConvPass::weight_gradient), buffers, true);
    if (plan == nullptr) narrow = by_aten(false);
    const at::Tensor workspace = new_bytes(plan == nullptr ? 0 : workspace_bytes(*plan), input);
    auto work = [=, filters = layout.filters,
                 in_use = Tensors{input, incoming}](cudaStream_t stream) {
      if (plan != nullptr) run_plan(*plan, buffers, pointer(workspace), stream);
      if (filters)
        return kernels::ungroup(*filters, pointer(narrow), pointer<float>(result), stream);
      kernels::widen(dtype_of(narrow.scalar_type()), pointer(narrow), narrow.numel(),
                     pointer<float>(result), stream);
    };
    job.start(current_stream(), work);
  }
};

// The images are alive anyway, so backward regroups them again and no second copy is kept. A stem
// is short enough for that to show in its time.
bool regroups_again(const Layout& layout) { return layout.images && !layout.is_stem(); }

void record_convolution(const Layout& layout, const at::Tensor& input, const at::Tensor& master,
                        const at::Tensor& weight, const at::Tensor& output) {
  const auto job = std::make_shared<SideJob>();
  const at::Tensor late = job->joined_before_gradient_of(master);
  record_backward("FusedConvolution", {input, late}, {output}, {input, weight, master},
                  [layout, job](const BackwardCall& call) {
                    const at::Tensor& source = call.saved[0];
                    const Gradients gradients{
                        layout, regroups_again(layout) ? regrouped(source, layout.images) : source,
                        call.saved[1], dense(call.gradients[0])};
                    Tensors results(2);
                    // First, so that the weight gradient overlaps BatchNorm, which leaves the
                    // tensor cores idle.
                    if (call.wanted[0]) results[0] = gradients.of_input();
                    if (call.wanted[1]) {
                      results[1] = at::empty_like(call.saved[2]);
                      gradients.of_weight(*job, results[1]);
                    }
                    return results;
                  });
}

}  // namespace

std::optional<at::Tensor> convolve(const at::Tensor& given, const Convolution& conv) {
  const std::optional<Layout> layout = layout_of(given, conv);
  if (!layout) return convolve_scoring(given, conv);
  const c10::DeviceGuard device(given.device());
  if (auto output = convolve_depthwise(given, conv, layout->type)) return output;
  const at::Tensor source = dense(given.to(layout->type));
  const at::Tensor input = regrouped(source, layout->images);
  const at::Tensor weight =
      regrouped(dense(half_weight(conv.weight, layout->type)), layout->filters);
  at::Tensor output = new_batch(layout->problem.output(), input);
  const bool training = needs_gradient({input, conv.weight});
  if (layout->is_stem()) {
    kernels::stem_forward(layout->problem.input, pointer(input), pointer(weight), pointer(output),
                          nullptr, current_stream());
  } else if (!run(layout->problem, {pointer(input), pointer(weight), pointer(output)}, input,
                  training)) {
    return {};
  }
  if (training)
    record_convolution(*layout, regroups_again(*layout) ? source : input, conv.weight, weight,
                       output);
  return output;
}

std::optional<at::Tensor> convolve_folded(const at::Tensor& given, const Convolution& conv,
                                          const Normalization& norm, const Epilogue& then) {
  const bool has_epilogue =
      then.activation == Activation::none || then.activation == Activation::relu;
  if (norm.training || then.max_pool || !has_epilogue || conv.groups != 1 ||
      needs_gradient({given, conv.weight, norm.weight, norm.bias, then.residual})) {
    return {};
  }
  const std::optional<Layout> layout = layout_of(given, conv);
  if (!layout || !covers(norm, conv.weight.size(0), given.device())) return {};
  ConvProblem problem = layout->problem.as(ConvPass::folded);
  problem.residual = then.residual.defined();
  problem.relu = then.activation == Activation::relu;

  const c10::DeviceGuard device(given.device());
  const at::Tensor input = regrouped(dense(given.to(layout->type)), layout->images);
  const at::Tensor output = new_batch(problem.output(), input);
  if (problem.residual && !is_like(then.residual, output)) return {};
  const at::Tensor residual = dense(then.residual);

  // Folded anew on every call, so that a captured graph follows the weights as they train.
  const at::Tensor folded = new_batch(extent_of(conv.weight), input);
  const at::Tensor bias = at::empty({problem.filters}, input.options());
  kernels::fold_weights(problem.input.dtype, pointer<float>(conv.weight), problem.filters,
                        static_cast<int>(folded.numel() / problem.filters), state_of(norm),
                        pointer(folded), pointer(bias), current_stream());
  const at::Tensor weight = regrouped(folded, layout->filters);
  const ConvBuffers buffers{pointer(input), pointer(weight), pointer(output), pointer(bias),
                            pointer(residual)};
  return run(problem, buffers, input, false) ? std::optional(output) : std::nullopt;
}

}  // namespace ferry::fast_path
