#include <ferry/train/validator.h>

#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>
#include <c10/util/ScopeExit.h>

#include <cmath>

#include <ferry/base/stop.h>
#include <ferry/dist/packet.h>
#include <ferry/dist/ranks.h>
#include <ferry/tensor/autocast.h>
#include <ferry/tensor/state.h>
#include <ferry/train/precision.h>

namespace ferry {

Validator::Validator(Model model, Task task, const StepOptions& options)
    : model_(std::move(model)),
      task_(std::move(task)),
      options_(options),
      loss_sum_(at::zeros({}, at::TensorOptions(options.device).dtype(at::kDouble))) {}

void Validator::add(const Batch& batch) {
  Outputs outputs;
  {
    const Autocast autocast(options_.device.type(), dtype_of(options_.precision));
    outputs = task_.infer ? task_.infer(model_, batch) : model_.forward(batch);
    loss_sum_.add_(task_.loss(outputs, batch).reshape({}), batch.size());
  }
  if (task_.metric) task_.metric->update(outputs, batch);
}

void Validator::reset() {
  loss_sum_.zero_();
  if (task_.metric) task_.metric->reset();
}

int64_t Validator::add_all(BatchSource& batches, const CapturedCall* share_memory_with) {
  model_.set_training(false);
  const auto back_to_training = c10::make_scope_exit([this] { model_.set_training(true); });

  int64_t samples = 0;
  batches.start(0, 0);
  while (const std::optional<Batch> batch = batches.next()) {
    throw_if_stopped();
    ranks_of(options_.group).throw_if_broken();
    if (options_.cuda_graph && !captured_) {
      add(*batch);
      reset();
      captured_.emplace([this](const Batches& fixed) { add(fixed.front()); }, Batches{*batch},
                        share_memory_with);
    }
    if (!captured_ || !captured_->replay({*batch})) add(*batch);
    if (samples == 0) batches.settled();
    samples += batch->size();
  }
  return samples;
}

// Into rank 0's sums.
int64_t Validator::merge_ranks(int64_t own_samples) {
  Ranks& ranks = ranks_of(options_.group);
  ranks.sum(loss_sum_);
  const at::Tensor samples = at::zeros({}, at::kLong).fill_(own_samples);
  ranks.sum(samples);
  if (!task_.metric || !can_share()) return samples.item<int64_t>();

  // The names keep the tensors in order, and say which belong on the GPU.
  constexpr int kFirstName = 1'000'000;
  NamedTensors own;
  if (ranks.rank() > 0 && own_samples > 0) {
    for (const at::Tensor& tensor : task_.metric->state().value_or(std::vector<at::Tensor>())) {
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
    task_.metric->merge(state);
  }
  return samples.item<int64_t>();
}

Metrics Validator::run(BatchSource& batches, const CapturedCall* share_memory_with) {
  const c10::NoGradGuard no_grad;
  Ranks& ranks = ranks_of(options_.group);
  int64_t samples = 0;
  ranks.together([&] {
    reset();
    if (ranks.rank() == 0 || can_share()) samples = add_all(batches, share_memory_with);
  });
  if (ranks.connected()) samples = merge_ranks(samples);

  Metrics metrics;
  if (samples > 0 && ranks.rank() == 0) {
    metrics["val_loss"] = loss_sum_.item<double>() / static_cast<double>(samples);
    for (const auto& [name, value] : task_.metric ? task_.metric->compute() : Metrics()) {
      metrics["val_" + name] = value;
    }
  }
  return unpack<Metrics>(ranks.broadcast(pack(metrics)));
}

std::optional<double> Validator::score(const Metrics& metrics) const {
  const auto found = metrics.find("val_" + (task_.metric ? task_.metric->score_name() : "loss"));
  if (found == metrics.end() || !std::isfinite(found->second)) return std::nullopt;
  return task_.metric && task_.metric->higher_is_better() ? found->second : -found->second;
}

}  // namespace ferry
