#include <ferry/ops/detail/backward.h>

#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/function.h>

#include <algorithm>
#include <mutex>

#include <ferry/base/error.h>

namespace ferry {
namespace {
namespace autograd = torch::autograd;

// More than lie between a side job and its forced join. Any longer, and data parallelism could not
// send a late gradient while backward goes on.
constexpr uint64_t kNodesOfDelay = 16;

// Returns gradients that autograd can differentiate again.
Tensors differentiable_gradients(const PlainForward& plain, const BackwardCall& call) {
  if (!plain) {
    throw Error("this fused layer has no second derivative",
                "set FERRY_FUSED=0, or call ferry::set_fusion_enabled(false)");
  }
  // Through aliases, the gradient stops here even if one input was computed from another.
  Tensors operands = call.saved;
  Tensors wanted;
  for (size_t input = 0; input < call.wanted.size(); ++input) {
    if (call.wanted[input]) wanted.push_back(operands[input] = operands[input].alias());
  }
  const Tensors found = autograd::grad({plain(operands)}, wanted, call.gradients,
                                       /*retain_graph=*/true, /*create_graph=*/true);
  Tensors gradients;
  auto next = found.begin();
  for (const bool is_wanted : call.wanted) gradients.push_back(is_wanted ? *next++ : at::Tensor());
  return gradients;
}

class FusedNode final : public autograd::Node {
 public:
  FusedNode(const char* name, const Tensors& saved, Backward backward, PlainForward plain)
      : name_(name), backward_(std::move(backward)), plain_(std::move(plain)) {
    for (const at::Tensor& tensor : saved) saved_.emplace_back(tensor, /*is_output=*/false);
  }

  std::string name() const override { return name_; }

  void release_variables() override {
    const std::lock_guard lock(mutex_);
    for (autograd::SavedVariable& variable : saved_) variable.reset_data();
  }

 private:
  Tensors apply(Tensors&& gradients) override {
    if (std::ranges::none_of(gradients, &at::Tensor::defined)) return Tensors(num_outputs());
    const std::lock_guard lock(mutex_);
    BackwardCall call{.gradients = std::move(gradients)};
    for (const autograd::SavedVariable& variable : saved_) call.saved.push_back(variable.unpack());
    for (size_t input = 0; input < num_outputs(); ++input) {
      call.wanted.push_back(task_should_compute_output(input));
    }
    return c10::GradMode::is_enabled() ? differentiable_gradients(plain_, call) : backward_(call);
  }

  const char* name_;
  std::vector<autograd::SavedVariable> saved_;
  Backward backward_;
  PlainForward plain_;
};

// libtorch 2.11 holds nodes by std::shared_ptr, and 2.13 by c10::intrusive_ptr.
template <class Node, class... Arguments>
auto make_node(Arguments&&... arguments) {
  if constexpr (std::is_base_of_v<c10::intrusive_ptr_target, Node>) {
    return c10::make_intrusive<Node>(std::forward<Arguments>(arguments)...);
  } else {
    return std::make_shared<Node>(std::forward<Arguments>(arguments)...);
  }
}

}  // namespace

bool needs_gradient(const Tensors& inputs) {
  return c10::GradMode::is_enabled() && std::ranges::any_of(inputs, [](const at::Tensor& input) {
           return input.defined() && input.requires_grad();
         });
}

void record_backward(const char* name, const Tensors& inputs, const Tensors& outputs,
                     const Tensors& saved, Backward backward, PlainForward plain) {
  const auto node = make_node<FusedNode>(name, saved, std::move(backward), std::move(plain));
  node->set_next_edges(autograd::collect_next_edges(inputs));
  for (const at::Tensor& output : outputs) {
    autograd::impl::set_gradient_edge(output, {node, node->add_input_metadata(output)});
  }
}

at::Tensor with_late_gradient(const at::Tensor& tensor, std::function<void()> finish) {
  at::Tensor alias = tensor.tensor_data();
  const auto pass_on = [finish = std::move(finish)](const BackwardCall& call) {
    finish();
    return call.gradients;
  };
  record_backward("LateGradient", {tensor}, {alias}, {tensor}, pass_on,
                  [](const Tensors& saved) { return saved[0]; });
  // Of the nodes that are ready, the engine runs the one with the highest number.
  const uint64_t number = alias.grad_fn()->sequence_nr();
  alias.grad_fn()->set_sequence_nr(number - std::min(number, kNodesOfDelay));
  return alias;
}

}  // namespace ferry
