#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <ferry/loader/host/host_batch.h>

namespace ferry::python {

enum class Element { float32, float16, bfloat16, int64 };

// Contiguous values, which live for as long as any copy of this does.
struct Array {
  std::shared_ptr<void> data;
  std::vector<size_t> shape;
  Element element;
  // The GPU that has them, or -1 for the CPU.
  int device = -1;
};

// It has "inputs" and "targets", and with MixUp or CutMix also "mixed_targets" and "mixed_share".
using Arrays = std::map<std::string, Array>;

// Returns the arrays that are in `head`, a copy of the batch's head.
Arrays targets_in(const std::shared_ptr<uint8_t>& head, const HostBatch& batch, int device);

std::vector<size_t> shape_of_inputs(const HostBatch& batch);
std::vector<size_t> shape_of_masks(const HostBatch& batch);

}  // namespace ferry::python
