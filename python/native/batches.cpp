#include <cstring>

#include <ferry/loader/host/finish.h>

#include "native/batches.h"

namespace ferry::python {
namespace {

// By then a model has taken its memory, even if it is compiled or captured at its first steps.
constexpr int64_t kBatchesToSettle = 8;

// JAX and TensorFlow copy or refuse arrays that are aligned less.
template <class Value>
std::shared_ptr<Value> allocate_values(size_t count) {
  constexpr std::align_val_t kAlignment{64};
  return {static_cast<Value*>(operator new(count * sizeof(Value), kAlignment)),
          [](Value* values) { operator delete(values, kAlignment); }};
}

Arrays finish_on_cpu(const HostBatch& batch, const LoaderOptions& options) {
  const size_t bytes = batch.offset_of(batch.plans);
  const auto head = allocate_values<uint8_t>(bytes);
  std::memcpy(head.get(), batch.head, bytes);
  Arrays arrays = targets_in(head, batch, -1);
  const size_t pixels = batch.size * batch.extent.area();
  const auto inputs = allocate_values<float>(pixels * batch.format.channels);
  finish_images(batch, options, inputs.get());
  arrays["inputs"] = {inputs, shape_of_inputs(batch), Element::float32};
  if (batch.format.has_mask) {
    const auto masks = allocate_values<int64_t>(pixels);
    finish_masks(batch, masks.get());
    arrays["targets"] = {masks, shape_of_masks(batch), Element::int64};
  }
  return arrays;
}

}  // namespace

Batches::Batches(std::shared_ptr<const Dataset> dataset, const LoaderOptions& options, Split split,
                 bool on_gpu, Element element)
    : split_(split),
      element_(element),
      feed_(std::move(dataset), options, split, on_gpu ? Delivery::planned : Delivery::rendered) {}

void Batches::share(int rank, int processes) {
  if (std::exchange(share_, {rank, processes}) == share_) return;
  feed_.share(rank, processes);
  early_.reset();
  next_batch_ = 0;
}

void Batches::start(int64_t epoch, int64_t first_batch) {
  next_batch_ = first_batch;
  if (first_batch >= feed_.batches_per_epoch()) return;
  const Position upcoming = early_ ? early_->position : feed_.position();
  // Validation's epochs are all alike.
  const Position wanted{split_ == Split::validation ? upcoming.epoch : epoch, first_batch};
  if (early_ && wanted == upcoming) return;
  early_.reset();
  feed_.seek(wanted);
}

Batches::Submitted Batches::submit(int device, const std::function<void()>& poll) {
  if (gpu_ && !feed_.ready()) gpu_->drain();
  HostBatch& host = feed_.take(poll);
  Submitted submitted{host.position};
  const auto release = [&](HostBatch* batch) { feed_.release(*batch); };
  std::unique_ptr<HostBatch, decltype(release)> held(&host, release);
  if (host.size == 0) return submitted;
  if (host.is_large || host.images != nullptr) {
    submitted.arrays = finish_on_cpu(host, feed_.options());
    return submitted;
  }
  if (!gpu_) gpu_ = make_gpu_delivery(feed_, device, element_);
  submitted.arrays = gpu_->submit(*held.release());
  return submitted;
}

std::optional<Arrays> Batches::next(Place place, const std::function<void()>& poll) {
  while (next_batch_ < feed_.batches_per_epoch()) {
    Submitted current = early_ ? *std::exchange(early_, {}) : submit(place.device, poll);
    ++next_batch_;
    if (current.arrays.empty()) continue;
    if (current.arrays.at("inputs").device >= 0) gpu_->hand_over(place.stream);
    if (++batches_given_ == kBatchesToSettle) {
      if (gpu_) gpu_->open_cache();
      feed_.settle();
    }
    if (gpu_ && feed_.ready()) early_ = submit(place.device, poll);
    return std::move(current.arrays);
  }
  return std::nullopt;
}

}  // namespace ferry::python
