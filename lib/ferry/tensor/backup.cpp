#include <ferry/tensor/backup.h>

#include <c10/core/GradMode.h>

#include <ferry/tensor/gpu.h>

namespace ferry {

Backup::Backup(const NamedTensors& tensors) {
  constexpr uint64_t kPlenty = 32;
  uint64_t bytes = 0;
  std::optional<at::Device> gpu;
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.defined() || !tensor.is_cuda()) continue;
    bytes += tensor.nbytes();
    gpu = tensor.device();
  }
  const bool stays = gpu && kPlenty * bytes < gpu_memory_left(*gpu);
  for (const auto& [name, tensor] : tensors) {
    at::Tensor& copy = copies_.emplace_back();
    if (!tensor.defined()) continue;
    copy = tensor.detach().to(stays ? tensor.device() : at::kCPU, tensor.scalar_type(),
                              /*non_blocking=*/false, /*copy=*/true);
  }
}

void Backup::restore(const NamedTensors& tensors) const {
  const c10::NoGradGuard no_grad;
  for (size_t at = 0; at < tensors.size(); ++at) {
    if (copies_.at(at).defined()) tensors[at].second.copy_(copies_[at]);
  }
}

}  // namespace ferry
