#include "native/arrays.h"

namespace ferry::python {

Arrays targets_in(const std::shared_ptr<uint8_t>& head, const HostBatch& batch, int device) {
  const auto rows = static_cast<size_t>(batch.size);
  const auto part = [&](const void* first) {
    return std::shared_ptr<void>(head, head.get() + batch.offset_of(first));
  };
  const auto targets = [&](const void* first) {
    return batch.target_size == 0
               ? Array{part(first), {rows}, Element::int64, device}
               : Array{part(first), {rows, batch.target_size}, Element::float32, device};
  };
  Arrays arrays{{"targets", targets(batch.targets)}};
  if (batch.mixed_targets != nullptr) {
    arrays["mixed_targets"] = targets(batch.mixed_targets);
    arrays["mixed_share"] = {part(batch.mixed_shares), {rows}, Element::float32, device};
  }
  return arrays;
}

std::vector<size_t> shape_of_masks(const HostBatch& batch) {
  return {static_cast<size_t>(batch.size), static_cast<size_t>(batch.extent.height),
          static_cast<size_t>(batch.extent.width)};
}

std::vector<size_t> shape_of_inputs(const HostBatch& batch) {
  std::vector<size_t> shape = shape_of_masks(batch);
  shape.push_back(batch.format.channels);
  return shape;
}

}  // namespace ferry::python
