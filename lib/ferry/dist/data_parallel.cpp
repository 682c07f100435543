#include <ferry/dist/data_parallel.h>

#include <ATen/ops/_foreach_copy.h>
#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/function_hook.h>
#include <torch/csrc/autograd/variable.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <unordered_set>

#include <ferry/base/error.h>
#include <ferry/dist/packet.h>
#include <ferry/dist/ranks.h>

namespace ferry {
namespace {
using Tensors = std::vector<at::Tensor>;

// In elements. Kernels read gradients in vectors.
constexpr int64_t kAlignment = 64;

// Tensors of one type end to end, so that one collective moves them all.
struct Bucket {
  Tensors members;
  at::Tensor flat;
  // Into `flat`, each with its member's shape and strides.
  Tensors places;
  size_t missing = 0;
  Ranks::Pending transfer;

  void allocate() {
    std::vector<int64_t> starts{0};
    for (const at::Tensor& member : members) {
      starts.push_back((starts.back() + member.numel() + kAlignment - 1) / kAlignment * kAlignment);
    }
    flat = at::zeros({starts.back()}, members.front().options());
    for (size_t at = 0; at < members.size(); ++at) {
      const at::Tensor& member = members[at];
      const at::Tensor place =
          member.is_non_overlapping_and_dense()
              ? flat.as_strided(member.sizes(), member.strides(), starts[at])
              : flat.narrow(0, starts[at], member.numel()).view(member.sizes());
      // No view as autograd sees it: torch::optim detaches gradients in place.
      places.push_back(place.variable_data());
    }
  }
};

// In the order in which they are full, if their members come in the order given.
std::vector<Bucket> make_buckets(const Tensors& tensors, int64_t most_bytes) {
  std::vector<Bucket> buckets;
  std::map<at::ScalarType, std::pair<Tensors, int64_t>> open;
  for (const at::Tensor& tensor : tensors) {
    auto& [members, bytes] = open[tensor.scalar_type()];
    members.push_back(tensor);
    bytes += static_cast<int64_t>(tensor.nbytes());
    if (bytes < most_bytes) continue;
    buckets.push_back({std::move(members)});
    open.erase(tensor.scalar_type());
  }
  for (auto& [type, rest] : open) buckets.push_back({std::move(rest.first)});
  for (Bucket& bucket : buckets) bucket.allocate();
  return buckets;
}

class AfterGradient final : public torch::autograd::PostAccumulateGradHook {
 public:
  explicit AfterGradient(std::function<void(const at::Tensor&)> call) : call_(std::move(call)) {}
  void operator()(const at::Tensor& parameter) override { call_(parameter); }

 private:
  std::function<void(const at::Tensor&)> call_;
};

// Tied weights come under several names.
Tensors distinct(const NamedTensors& tensors, std::vector<std::string>& descriptions) {
  Tensors kept;
  std::unordered_set<const c10::TensorImpl*> seen;
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.defined() || tensor.numel() == 0) continue;
    if (!seen.insert(tensor.unsafeGetTensorImpl()).second) continue;
    kept.push_back(tensor);
    descriptions.push_back(c10::str(name, " ", tensor.scalar_type(), tensor.sizes(),
                                    " in steps of ", tensor.strides(), " on ",
                                    tensor.device().type()));
  }
  return kept;
}

}  // namespace

class DataParallel::State {
 public:
  State(const Group& group, const NamedTensors& parameters, const NamedTensors& buffers,
        int64_t bucket_bytes)
      : group_(group), ranks_(ranks_of(group)), bucket_bytes_(bucket_bytes) {
    std::vector<std::string> descriptions{c10::str("buckets of ", bucket_bytes, " bytes")};
    parameters_ = distinct(parameters, descriptions);
    Tensors changing = distinct(buffers, descriptions);
    ranks_.require_same(descriptions);
    if (parameters_.empty()) throw InputError("the model has no parameters to share");
    const at::Device device = parameters_.front().device();
    for (const at::Tensor& parameter : parameters_) {
      if (parameter.device() == device) continue;
      throw InputError("the model's parameters are on several devices", "move them all to one");
    }
    ranks_.use_device(device);

    // An expanded buffer cannot be written, by the model either.
    std::erase_if(changing, [](auto& buffer) { return !buffer.is_non_overlapping_and_dense(); });
    for (const at::Tensor& parameter : parameters_) ranks_.broadcast(parameter);
    for (const at::Tensor& buffer : changing) ranks_.broadcast(buffer);
    std::erase_if(changing, [&](auto& buffer) { return buffer.device() != device; });
    buffer_buckets_ = make_buckets(changing, INT64_MAX);
  }

  const Tensors& parameters() const { return parameters_; }

  void backward(const at::Tensor& loss) {
    begin();
    {
      const auto stop_listening = c10::make_scope_exit([this] { listening_ = false; });
      listening_ = true;
      loss.backward();
    }
    finish();
  }

  // Called by autograd, on a thread of its own for a GPU.
  void on_gradient(const at::Tensor& parameter) {
    if (!listening_) return;
    const std::lock_guard lock(mutex_);
    const c10::TensorImpl* const key = parameter.unsafeGetTensorImpl();
    if (!arrived_.insert(key).second) {
      throw Error("a parameter got a gradient twice in one backward pass",
                  "data parallelism does not go with backward passes inside one another");
    }
    if (buckets_.empty()) return arrivals_.push_back(parameter);
    --buckets_[bucket_of_.at(key)].missing;
    // Every rank must send them in the same order.
    while (sent_ < buckets_.size() && buckets_[sent_].missing == 0) send(buckets_[sent_++]);
  }

 private:
  void begin() {
    std::vector<bool> trained;
    trained.reserve(parameters_.size());
    for (const at::Tensor& parameter : parameters_) trained.push_back(parameter.requires_grad());
    if (std::exchange(trained_, trained) != trained) buckets_.clear();
    for (Bucket& bucket : buckets_) bucket.missing = bucket.members.size();
    arrived_.clear();
    arrivals_.clear();
    sent_ = 0;

    const c10::NoGradGuard no_grad;
    for (Bucket& bucket : buffer_buckets_) {
      if (ranks_.rank() == 0) at::_foreach_copy_(bucket.places, bucket.members);
      bucket.transfer = ranks_.start_broadcast(bucket.flat);
    }
  }

  // The first pass only watches the order of the gradients. So all passes use the same buckets,
  // and sum in the same order, wherever a run was resumed.
  void plan_buckets() {
    ranks_.require_same({c10::str(std::ranges::count(trained_, true), " parameters to train")});
    std::map<const c10::TensorImpl*, size_t> arrival;
    for (const at::Tensor& parameter : arrivals_) {
      arrival.emplace(parameter.unsafeGetTensorImpl(), arrival.size());
    }
    std::vector<size_t> order;
    for (size_t at = 0; at < parameters_.size(); ++at) {
      if (trained_[at]) order.push_back(at);
    }
    std::ranges::stable_sort(order, {}, [&](size_t at) {
      const auto found = arrival.find(parameters_[at].unsafeGetTensorImpl());
      return found == arrival.end() ? arrival.size() : found->second;
    });
    Tensors ordered;
    for (const size_t at : unpack<std::vector<size_t>>(ranks_.broadcast(pack(order)))) {
      ordered.push_back(parameters_.at(at));
    }
    buckets_ = make_buckets(ordered, bucket_bytes_);
    for (size_t at = 0; at < buckets_.size(); ++at) {
      for (const at::Tensor& member : buckets_[at].members) {
        bucket_of_[member.unsafeGetTensorImpl()] = at;
      }
    }
  }

  void send(Bucket& bucket) {
    const c10::NoGradGuard no_grad;
    Tensors sources;
    Tensors targets;
    for (size_t at = 0; at < bucket.members.size(); ++at) {
      at::Tensor& gradient = bucket.members[at].mutable_grad();
      const at::Tensor& place = bucket.places[at];
      if (!gradient.defined()) {
        place.zero_();
      } else if (!gradient.is_same(place)) {
        sources.push_back(gradient.is_sparse() ? gradient.to_dense() : gradient);
        targets.push_back(place);
        // One that differs only along a side of 1 would cost the whole list its single kernel.
        if (sources.back().is_contiguous() && place.is_contiguous()) {
          sources.back() = sources.back().view(-1);
          targets.back() = place.view(-1);
        }
        gradient = place;
      }
    }
    if (!sources.empty()) at::_foreach_copy_(targets, sources);
    bucket.transfer = ranks_.start_mean(bucket.flat);
  }

  void finish() {
    const c10::NoGradGuard no_grad;
    if (buckets_.empty()) plan_buckets();
    while (sent_ < buckets_.size()) send(buckets_[sent_++]);

    std::vector<int64_t> used;
    for (const Bucket& bucket : buckets_) {
      for (const at::Tensor& member : bucket.members) used.push_back(member.grad().defined());
    }
    ranks_.max(used);
    auto is_used = used.begin();
    for (Bucket& bucket : buckets_) {
      Ranks::wait(std::exchange(bucket.transfer, nullptr));
      for (size_t at = 0; at < bucket.members.size(); ++at) {
        if (*is_used++ != 0) bucket.members[at].mutable_grad() = bucket.places[at];
      }
    }
    for (Bucket& bucket : buffer_buckets_) {
      Ranks::wait(std::exchange(bucket.transfer, nullptr));
      if (ranks_.rank() > 0) at::_foreach_copy_(unversioned(bucket.members), bucket.places);
    }
  }

  // A graph that is still to be differentiated may have saved a buffer, and checks its version.
  static Tensors unversioned(Tensors tensors) {
    for (at::Tensor& tensor : tensors) tensor = tensor.variable_data();
    return tensors;
  }

  const Group group_;
  Ranks& ranks_;
  const int64_t bucket_bytes_;
  Tensors parameters_;
  std::vector<Bucket> buffer_buckets_;

  // Which parameters the buckets were made for.
  std::vector<bool> trained_;
  std::vector<Bucket> buckets_;
  std::map<const c10::TensorImpl*, size_t> bucket_of_;

  // Of the pass under way.
  std::atomic<bool> listening_ = false;
  std::mutex mutex_;
  std::unordered_set<const c10::TensorImpl*> arrived_;
  Tensors arrivals_;
  size_t sent_ = 0;
};

DataParallel::DataParallel(const Group& group, const NamedTensors& parameters,
                           const NamedTensors& buffers, int64_t bucket_bytes) {
  if (!ranks_of(group).connected()) return;
  state_ = std::make_shared<State>(group, parameters, buffers, bucket_bytes);
  const auto notify = [weak = std::weak_ptr(state_)](const at::Tensor& parameter) {
    if (const auto state = weak.lock()) state->on_gradient(parameter);
  };
  for (const at::Tensor& parameter : state_->parameters()) {
    torch::autograd::impl::set_post_acc_grad_hooks(parameter,
                                                   std::make_unique<AfterGradient>(notify));
  }
}

void DataParallel::backward(const at::Tensor& loss) {
  state_ ? state_->backward(loss) : loss.backward();
}

}  // namespace ferry
