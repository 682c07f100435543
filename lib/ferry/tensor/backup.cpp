#include <ferry/tensor/backup.h>

#include <ATen/ops/_foreach_copy.h>
#include <ATen/ops/empty_like.h>
#include <c10/core/GradMode.h>

#include <map>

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

std::vector<at::Tensor> without_names(const NamedTensors& tensors) {
  std::vector<at::Tensor> all;
  for (const auto& [name, tensor] : tensors) all.push_back(tensor);
  return all;
}

// On a GPU, tensors of one type are copied by a few kernels, instead of one each.
void copy_all(const std::vector<at::Tensor>& targets, const std::vector<at::Tensor>& sources) {
  const c10::NoGradGuard no_grad;
  std::map<at::ScalarType, std::pair<std::vector<at::Tensor>, std::vector<at::Tensor>>> by_type;
  for (size_t at = 0; at < targets.size(); ++at) {
    if (!sources.at(at).defined()) continue;
    auto& [to, from] = by_type[targets[at].scalar_type()];
    // A weight's 16-bit copy follows its version.
    targets[at].unsafeGetTensorImpl()->bump_version();
    to.push_back(targets[at]);
    from.push_back(sources[at]);
  }
  for (const auto& [type, lists] : by_type) at::_foreach_copy_(lists.first, lists.second);
}

std::vector<at::Tensor> copies_of(const NamedTensors& tensors, bool on_host) {
  std::vector<at::Tensor> copies;
  for (const auto& [name, tensor] : tensors) {
    at::Tensor& copy = copies.emplace_back();
    if (tensor.defined()) copy = at::empty_like(tensor, on_host ? at::kCPU : tensor.device());
  }
  copy_all(copies, without_names(tensors));
  return copies;
}

}  // namespace

Backup::Backup(const NamedTensors& tensors, bool always_on_host)
    : copies_(copies_of(tensors, always_on_host || !gpu_with_room_for(tensors))) {}

void Backup::restore(const NamedTensors& tensors) const {
  copy_all(without_names(tensors), copies_);
}

std::shared_future<RawTensors> snapshot_for_later(const NamedTensors& tensors) {
  const std::optional<at::Device> gpu = gpu_with_room_for(tensors);
  if (!gpu) return std::async(std::launch::deferred, [raw = snapshot(tensors)] { return raw; });
  NamedTensors copies;
  for (at::Tensor& copy : copies_of(tensors, /*on_host=*/false))
    copies.emplace_back(tensors[copies.size()].first, std::move(copy));
  // Another thread works on another stream, which would not wait for these copies.
  synchronize(*gpu);
  return std::async(std::launch::deferred, [copies = std::move(copies)]() mutable {
    return snapshot(std::exchange(copies, {}));
  });
}

}  // namespace ferry
