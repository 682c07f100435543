#include <ferry/tensor/model.h>

#include <c10/core/GradMode.h>

namespace ferry {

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
