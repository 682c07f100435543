#include <ferry/tensor/model.h>

#include <c10/core/GradMode.h>

#include <algorithm>

#include <ferry/base/error.h>
#include <ferry/base/text.h>

namespace ferry {

bool is_under_any(const std::string& name, const std::vector<std::string>& layers) {
  return std::any_of(layers.begin(), layers.end(), [&](const std::string& layer) {
    return name == layer || name.starts_with(layer + ".");
  });
}

void check_layer_name(const std::string& key, const std::string& layer,
                      const NamedTensors& tensors) {
  std::vector<std::string> outermost;
  for (const auto& [name, tensor] : tensors) {
    if (is_under_any(name, {layer})) return;
    if (!is_under_any(name, outermost)) outermost.push_back(name.substr(0, name.find('.')));
  }
  throw InputError(c10::str("`", key, "` names `", layer, "`, which is no layer of the model"),
                   "its outermost layers are " + join(outermost));
}

void Model::freeze(const std::vector<std::string>& layers) {
  const NamedTensors weights = parameters();
  for (const std::string& layer : layers) check_layer_name("model.freeze", layer, weights);
  frozen_.insert(frozen_.end(), layers.begin(), layers.end());
  for (const auto& [name, weight] : weights) {
    if (weight.defined() && is_under_any(name, layers)) weight.set_requires_grad(false);
  }
}

NamedTensors Model::state() const {
  NamedTensors tensors = parameters();
  for (auto& buffer : buffers()) tensors.push_back(std::move(buffer));
  return tensors;
}

void Model::to(at::Device device, at::ScalarType dtype) const {
  const c10::NoGradGuard no_grad;
  for (const auto& [name, tensor] : state()) {
    if (!tensor.defined()) continue;
    at::Tensor moved = tensor.to(device, tensor.is_floating_point() ? dtype : tensor.scalar_type());
    if (moved.dim() == 4) moved = moved.contiguous(at::MemoryFormat::ChannelsLast);
    tensor.set_data(moved);
  }
}

}  // namespace ferry
