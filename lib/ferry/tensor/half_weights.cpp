#include <ferry/tensor/half_weights.h>

#include <mutex>
#include <unordered_map>

namespace ferry {
namespace {

std::mutex kept_mutex;

std::unordered_map<const c10::TensorImpl*, KeptHalfWeight*>& kept() {
  static std::unordered_map<const c10::TensorImpl*, KeptHalfWeight*> copies;
  return copies;
}

}  // namespace

at::Tensor half_weight(const at::Tensor& weight, at::ScalarType dtype) {
  const std::lock_guard lock(kept_mutex);
  if (const auto found = kept().find(weight.unsafeGetTensorImpl()); found != kept().end()) {
    const at::Tensor& copy = found->second->current();
    if (copy.scalar_type() == dtype) return copy;
  }
  return weight.detach().to(dtype);
}

KeptHalfWeight::KeptHalfWeight(at::Tensor weight, at::ScalarType dtype)
    : weight_(std::move(weight)), copy_(weight_.detach().to(dtype)), version_(weight_._version()) {
  const std::lock_guard lock(kept_mutex);
  kept()[weight_.unsafeGetTensorImpl()] = this;
}

KeptHalfWeight::~KeptHalfWeight() {
  const std::lock_guard lock(kept_mutex);
  std::erase_if(kept(), [this](const auto& entry) { return entry.second == this; });
}

const at::Tensor& KeptHalfWeight::current() {
  if (version_ != weight_._version()) {
    copy_.copy_(weight_.detach());
    mark_current();
  }
  return copy_;
}

void KeptHalfWeight::mark_current() { version_ = weight_._version(); }

}  // namespace ferry
