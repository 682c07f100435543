#include <ferry/train/validator.h>

#include <ATen/ops/stack.h>
#include <c10/core/GradMode.h>
#include <c10/util/ScopeExit.h>

#include <array>

#include <ferry/base/stop.h>
#include <ferry/dist/packet.h>
#include <ferry/dist/ranks.h>
#include <ferry/tensor/autocast.h>
#include <ferry/tensor/gpu_reclaim.h>
#include <ferry/tensor/state.h>
#include <ferry/train/precision.h>
#include <ferry/train/sliding_window.h>
#include <ferry/train/task_parts.h>

namespace ferry {

// The loss of the whole split. One that is not a SummedLoss is taken for a mean over the samples.
class Validator::LossTotal final : public SummingMetric {
 public:
  explicit LossTotal(Loss loss) : loss_(std::move(loss)) {}

  void update(const Outputs& outputs, const Batch& batch) override {
    if (summed() != nullptr) return add(summed()->sums(outputs, batch).to(at::kDouble));
    const at::Tensor mean = loss_(outputs, batch).reshape({}).to(at::kDouble);
    add(at::stack({mean, mean.new_ones({})}).mul(batch.size()));
  }

  Metrics compute() const override {
    const at::Tensor sums = read();
    const at::Tensor loss = summed() != nullptr ? summed()->of_sums(sums) : sums[0].div(sums[1]);
    return {{score_name(), loss.item<double>()}};
  }

  std::string score_name() const override { return "loss"; }

 private:
  const SummedLoss* summed() const { return loss_.target<SummedLoss>(); }

  Loss loss_;
};

Validator::Validator(Model model, Task task, const StepOptions& options, Collector* observer)
    : model_(std::move(model)),
      task_(std::move(task)),
      options_(options),
      loss_(std::make_shared<LossTotal>(task_.loss)),
      collectors_{dynamic_cast<Collector*>(task_.metric.get()), observer} {
  std::erase(collectors_, nullptr);
}

std::vector<at::Tensor> Validator::add_tiles(const SlidingWindow& window, const Batch& batch) {
  std::vector<at::Tensor> digests(collectors_.size());
  window.for_each_tile(model_, batch, [&](const Tile& tile) {
    const Batch part{.targets = tile.part_of(batch.targets).to(options_.device, at::kLong)};
    loss_->update(tile.scores, part);
    task_.metric->update(tile.scores, part);
    for (size_t index = 0; index < digests.size(); ++index) {
      const at::Tensor digest = collectors_[index]->digest(tile.scores, part);
      at::Tensor& whole = digests[index];
      if (!whole.defined())
        whole = batch.targets.new_empty(batch.targets.sizes(), digest.scalar_type());
      tile.part_of(whole).copy_(digest);
    }
  });
  return digests;
}

std::vector<at::Tensor> Validator::add(const Batch& batch) {
  std::optional<Autocast> autocast(std::in_place, options_.device.type(),
                                   dtype_of(options_.precision));
  if (const SlidingWindow* window = tiling_of(task_)) return add_tiles(*window, batch);
  const Outputs outputs = task_.infer ? task_.infer(model_, batch) : model_.forward(batch);
  loss_->update(outputs, batch);
  autocast.reset();
  Metric* const metric = task_.metric.get();
  if (metric != nullptr && dynamic_cast<Collector*>(metric) == nullptr)
    metric->update(outputs, batch);
  std::vector<at::Tensor> digests;
  digests.reserve(collectors_.size());
  for (Collector* collector : collectors_) digests.push_back(collector->digest(outputs, batch));
  return digests;
}

void Validator::reset() {
  loss_->reset();
  if (task_.metric) task_.metric->reset();
  for (Collector* collector : collectors_) collector->reset();
}

int64_t Validator::add_all(BatchSource& batches, const CapturedCall* share_memory_with) {
  model_.set_training(false);
  const auto back_to_training = c10::make_scope_exit([this] { model_.set_training(true); });

  int64_t samples = 0;
  batches.start(0, 0);
  while (const std::optional<Batch> batch = batches.next()) {
    throw_if_stopped();
    ranks_of(options_.group).throw_if_broken();
    // A very large image stays on the host, out of a graph's reach.
    if (options_.cuda_graph && !captured_ && samples == 0 && batch->inputs.is_cuda()) {
      add(*batch);
      reset();
      captured_.emplace([this](const Batches& fixed) { captured_digests_ = add(fixed.front()); },
                        Batches{*batch}, share_memory_with);
    }
    const bool is_replayed = captured_ && captured_->replay({*batch});
    const std::vector<at::Tensor> digests = is_replayed ? captured_digests_ : add(*batch);
    for (size_t index = 0; index < digests.size(); ++index) {
      if (!digests[index].defined()) continue;
      collectors_[index]->keep(is_replayed ? digests[index].clone() : digests[index], *batch);
    }
    if (samples == 0) batches.settled();
    samples += batch->size();
  }
  return samples;
}

// Adds the other ranks' sums to those of rank 0.
void Validator::merge_ranks(Metric& metric, bool has_samples) {
  Ranks& ranks = ranks_of(options_.group);
  // The names keep the tensors in order, and say which belong on the GPU.
  constexpr int kFirstName = 1'000'000;
  NamedTensors own;
  if (ranks.rank() > 0 && has_samples) {
    for (const at::Tensor& tensor : metric.state().value_or(std::vector<at::Tensor>())) {
      const bool on_gpu = tensor.defined() && tensor.is_cuda();
      own.emplace_back(c10::str(kFirstName + own.size(), on_gpu ? " gpu" : ""), tensor);
    }
  }
  for (const RawTensors& other : ranks.gather(snapshot(own))) {
    if (ranks.rank() > 0 || other.empty()) continue;
    std::vector<at::Tensor> state;
    for (const auto& [name, raw] : other) {
      state.push_back(tensor_of(raw).to(name.ends_with("gpu") ? options_.device : at::kCPU));
    }
    metric.merge(state);
  }
}

Metrics Validator::run(BatchSource& batches, const CapturedCall* share_memory_with) {
  const c10::NoGradGuard no_grad;
  Ranks& ranks = ranks_of(options_.group);
  int64_t samples = 0;
  ranks.together([&] {
    for (;;) {
      try {
        reset();
        if (ranks.rank() == 0 || can_share()) samples = add_all(batches, share_memory_with);
        return;
      } catch (const c10::OutOfMemoryError&) {
        if (!detail::reclaim_gpu_memory()) throw;
      }
    }
  });
  std::array<int64_t, 1> most_samples{samples};
  ranks.max(most_samples);
  if (ranks.connected() && can_share()) {
    merge_ranks(*loss_, samples > 0);
    if (task_.metric) merge_ranks(*task_.metric, samples > 0);
  }

  Metrics metrics;
  if (most_samples[0] > 0 && ranks.rank() == 0) {
    metrics["val_loss"] = loss_->compute().at("loss");
    for (const auto& [name, value] : task_.metric ? task_.metric->compute() : Metrics()) {
      metrics["val_" + name] = value;
    }
  }
  return unpack<Metrics>(ranks.broadcast(pack(metrics)));
}

}  // namespace ferry
