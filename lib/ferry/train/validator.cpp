#include <ferry/train/validator.h>

#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>
#include <c10/util/ScopeExit.h>

#include <cmath>

#include <ferry/base/stop.h>
#include <ferry/tensor/autocast.h>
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

Metrics Validator::run(BatchSource& batches, const CapturedCall* share_memory_with) {
  const c10::NoGradGuard no_grad;
  model_.set_training(false);
  const auto back_to_training = c10::make_scope_exit([this] { model_.set_training(true); });

  reset();
  int64_t samples = 0;
  batches.start(0, 0);
  while (const std::optional<Batch> batch = batches.next()) {
    throw_if_stopped();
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
  if (samples == 0) return {};

  Metrics metrics{{"val_loss", loss_sum_.item<double>() / static_cast<double>(samples)}};
  if (task_.metric) {
    for (const auto& [name, value] : task_.metric->compute()) metrics["val_" + name] = value;
  }
  return metrics;
}

std::optional<double> Validator::score(const Metrics& metrics) const {
  const auto found = metrics.find("val_" + (task_.metric ? task_.metric->score_name() : "loss"));
  if (found == metrics.end() || !std::isfinite(found->second)) return std::nullopt;
  return task_.metric && task_.metric->higher_is_better() ? found->second : -found->second;
}

}  // namespace ferry
