#include <ferry/ops/checkpointing.h>

#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/autograd.h>

#include <ferry/ops/detail/backward.h>
#include <ferry/tensor/autocast.h>

namespace ferry {

Features checkpointed(const std::function<Features(const Features&)>& block, const Features& input,
                      const Tensors& parameters) {
  Tensors inputs{input.main, input.skip};
  inputs.insert(inputs.end(), parameters.begin(), parameters.end());
  if (!needs_gradient(inputs)) return block(input);
  Features output;
  {
    const c10::NoGradGuard no_grad;
    const Features result = block(input);
    // The two may be one tensor, and each needs a history of its own.
    output = {result.main.tensor_data(), result.skip.tensor_data()};
  }
  const c10::DeviceType device = input.main.device().type();
  const auto backward = [=, dtype = Autocast::current(device)](const BackwardCall& call) {
    Tensors leaves{call.saved[0].detach().requires_grad_(),
                   call.saved[1].detach().requires_grad_()};
    leaves.insert(leaves.end(), parameters.begin(), parameters.end());
    Tensors outputs;
    Tensors gradients;
    {
      const c10::AutoGradMode with_gradients(true);
      const Autocast autocast(device, dtype);
      const Features again = block({leaves[0], leaves[1]});
      for (const size_t at : {0, 1}) {
        if (!call.gradients[at].defined()) continue;
        outputs.push_back(at == 0 ? again.main : again.skip);
        gradients.push_back(call.gradients[at]);
      }
    }
    Tensors wanted;
    for (size_t at = 0; at < leaves.size(); ++at) {
      if (call.wanted[at]) wanted.push_back(leaves[at]);
    }
    const Tensors found = torch::autograd::grad(outputs, wanted, gradients, /*retain_graph=*/false,
                                                /*create_graph=*/false, /*allow_unused=*/true);
    Tensors results(leaves.size());
    for (size_t at = 0, next = 0; at < leaves.size(); ++at) {
      if (call.wanted[at]) results[at] = found[next++];
    }
    return results;
  };
  record_backward("Checkpoint", inputs, {output.main, output.skip}, {input.main, input.skip},
                  backward);
  return output;
}

}  // namespace ferry
