#pragma once

#include <vector>

#include <ferry/tensor/model.h>

namespace ferry {

// A copy of the values of some tensors, to put back later. It stays on their GPU if there is plenty
// of room, which is far faster, and otherwise it is kept on the host.
class Backup {
 public:
  explicit Backup(const NamedTensors& tensors);

  // Takes the same tensors in the same order. They may have moved to another device.
  void restore(const NamedTensors& tensors) const;

 private:
  std::vector<at::Tensor> copies_;
};

}  // namespace ferry
