#pragma once

#include <future>
#include <vector>

#include <ferry/formats/safetensors.h>
#include <ferry/tensor/model.h>

namespace ferry {

// A copy of the values of some tensors, to put back later. It stays on their GPU if there is plenty
// of room, which is far faster, and otherwise it is kept on the host.
class Backup {
 public:
  explicit Backup(const NamedTensors& tensors, bool always_on_host = false);

  // Takes the same tensors in the same order. They may have moved to another device.
  void restore(const NamedTensors& tensors) const;

 private:
  std::vector<at::Tensor> copies_;
};

// Like `snapshot`. If the GPU has plenty of room, the copy waits there, and the first thread that
// asks for it brings it to the host.
std::shared_future<RawTensors> snapshot_for_later(const NamedTensors& tensors);

}  // namespace ferry
