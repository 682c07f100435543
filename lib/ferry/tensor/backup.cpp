#include <ferry/tensor/backup.h>

#include <c10/core/GradMode.h>

#include <ferry/tensor/gpu.h>
#include <ferry/tensor/state.h>

namespace ferry {
namespace {

// Returns the GPU of the tensors, if a copy would take only a small part of its free memory.
std::optional<at::Device> gpu_with_room_for(const NamedTensors& tensors) {
  constexpr uint64_t kPlenty = 32;
  uint64_t bytes = 0;
  std::optional<at::Device> gpu;
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.defined() || !tensor.is_cuda()) continue;
    bytes += tensor.nbytes();
    gpu = tensor.device();
  }
  return gpu && kPlenty * bytes < gpu_memory_left(*gpu) ? gpu : std::nullopt;
}

}  // namespace

Backup::Backup(const NamedTensors& tensors, bool always_on_host) {
  const bool stays = !always_on_host && gpu_with_room_for(tensors);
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

std::shared_future<RawTensors> snapshot_for_later(const NamedTensors& tensors) {
  const std::optional<at::Device> gpu = gpu_with_room_for(tensors);
  if (!gpu) return std::async(std::launch::deferred, [raw = snapshot(tensors)] { return raw; });
  NamedTensors copies;
  for (const auto& [name, tensor] : tensors) {
    if (tensor.defined())
      copies.emplace_back(name, tensor.detach().clone(at::MemoryFormat::Contiguous));
  }
  // Another thread works on another stream, which would not wait for these copies.
  synchronize(*gpu);
  return std::async(std::launch::deferred, [copies = std::move(copies)]() mutable {
    return snapshot(std::exchange(copies, {}));
  });
}

}  // namespace ferry
