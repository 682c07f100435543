#include <ferry/tensor/features.h>

#include <ATen/ops/eye.h>
#include <c10/core/GradMode.h>
#include <c10/util/ScopeExit.h>

#include <ferry/base/error.h>
#include <ferry/tensor/autocast.h>
#include <ferry/tensor/layer_names.h>

namespace ferry {

LinearHead::LinearHead(const Model& model) : model(model) {
  const NamedTensors parameters = model.parameters();
  const std::string head = head_weight_of(parameters);
  for (const auto& [name, parameter] : parameters) {
    if (name == head) weight = parameter;
    if (name == head.substr(0, head.rfind('.') + 1) + "bias") bias = parameter;
  }
  if (weight.defined() && weight.dim() == 2 && bias.defined()) return;
  throw InputError("features need a model that ends in a linear layer with a bias, and `" + head +
                       "` is not one",
                   "use a classifier, and not a segmenter");
}

at::Tensor LinearHead::inputs_for(const Batch& batch, at::ScalarType dtype) const {
  const c10::NoGradGuard no_grad;
  const auto put_back =
      c10::make_scope_exit([&, own_weight = weight.data(), own_bias = bias.data()] {
        weight.set_data(own_weight);
        bias.set_data(own_bias);
      });
  weight.set_data(at::eye(weight.size(1), weight.options()));
  bias.set_data(bias.new_zeros(weight.size(1)));
  model.set_training(false);
  const Autocast autocast(batch.inputs.device().type(), dtype);
  return model.forward(batch);
}

}  // namespace ferry
