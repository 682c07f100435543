#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <vector>

#include <ferry/base/error.h>
#include <ferry/tensor/batch_tensors.h>
#include <ferry/tensor/gpu.h>

namespace ferry {

using Batches = std::vector<Batch>;

// The types and sizes of all their tensors.
using BatchForm = std::vector<int64_t>;

inline BatchForm form_of(const Batches& batches) {
  BatchForm form;
  for (const Batch& batch : batches) {
    form.push_back(-1 - std::ssize(batch.more_inputs));
    for (const at::Tensor* tensor : tensors_of(batch)) {
      form.push_back(tensor->defined() ? tensor->dim() : -1);
      if (!tensor->defined()) continue;
      form.push_back(static_cast<int64_t>(tensor->scalar_type()));
      form.insert(form.end(), tensor->sizes().begin(), tensor->sizes().end());
    }
  }
  return form;
}

// A function of batches as a CUDA graph, with the fixed tensors that the graph reads.
class CapturedCall {
 public:
  // `work` must have run eagerly on batches like these. Capturing does not run it.
  CapturedCall(const std::function<void(const Batches&)>& work, Batches example,
               const CapturedCall* share_memory_with)
      : fixed_(std::move(example)), form_(form_of(fixed_)) {
    for (Batch& batch : fixed_) {
      for (at::Tensor* tensor : tensors_of(batch)) {
        if (tensor->defined()) *tensor = tensor->clone();
      }
    }
    try {
      graph_.emplace([&] { work(fixed_); },
                     share_memory_with != nullptr ? &*share_memory_with->graph_ : nullptr);
    } catch (const c10::OutOfMemoryError&) {
      throw;
    } catch (const c10::Error& error) {
      throw Error(std::string("cannot capture a CUDA graph: ") + error.what_without_backtrace(),
                  "a captured model or loss may not read values back to the host; set "
                  "train.cuda_graph=false");
    }
  }

  // False, having done nothing, if the batches differ in form from the example.
  bool replay(const Batches& batches) {
    if (!has_form_of(batches)) return false;
    for (size_t at = 0; at < batches.size(); ++at) {
      const auto fixed = tensors_of(fixed_[at]);
      const auto given = tensors_of(batches[at]);
      for (size_t field = 0; field < fixed.size(); ++field) {
        if (fixed[field]->defined()) fixed[field]->copy_(*given[field], true);
      }
    }
    graph_->replay();
    return true;
  }

  bool has_form_of(const Batches& batches) const { return form_of(batches) == form_; }

 private:
  Batches fixed_;
  BatchForm form_;
  std::optional<Graph> graph_;
};

}  // namespace ferry
