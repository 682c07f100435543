#pragma once

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include <ferry/base/error.h>
#include <ferry/tensor/batch.h>
#include <ferry/tensor/gpu.h>

namespace ferry {

using Batches = std::vector<Batch>;

constexpr std::array kBatchFields{&Batch::inputs, &Batch::targets, &Batch::mixed_targets,
                                  &Batch::mixed_share};

// A function of batches as a CUDA graph, with the fixed tensors that the graph reads.
class CapturedCall {
 public:
  // `work` must have run eagerly on batches like these. Capturing does not run it.
  CapturedCall(const std::function<void(const Batches&)>& work, Batches example,
               const CapturedCall* share_memory_with)
      : fixed_(std::move(example)) {
    for (Batch& batch : fixed_) {
      for (const auto field : kBatchFields) {
        if ((batch.*field).defined()) batch.*field = (batch.*field).clone();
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
      for (const auto field : kBatchFields) {
        if ((fixed_[at].*field).defined()) (fixed_[at].*field).copy_(batches[at].*field, true);
      }
    }
    graph_->replay();
    return true;
  }

 private:
  bool has_form_of(const Batches& batches) const {
    if (batches.size() != fixed_.size()) return false;
    for (size_t at = 0; at < batches.size(); ++at) {
      for (const auto field : kBatchFields) {
        const at::Tensor& fixed = fixed_[at].*field;
        const at::Tensor& given = batches[at].*field;
        if (fixed.defined() != given.defined()) return false;
        if (fixed.defined() && fixed.sizes() != given.sizes()) return false;
      }
    }
    return true;
  }

  Batches fixed_;
  std::optional<Graph> graph_;
};

}  // namespace ferry
