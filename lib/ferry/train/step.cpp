#include <ferry/train/step.h>

#include <c10/core/GradMode.h>
#include <c10/util/ScopeExit.h>

#include <map>

#include <ferry/base/log.h>
#include <ferry/dist/ranks.h>
#include <ferry/optim/update.h>
#include <ferry/tensor/autocast.h>
#include <ferry/tensor/gpu_reclaim.h>
#include <ferry/tensor/state.h>
#include <ferry/train/precision.h>

namespace ferry {
namespace {
using detail::HalfWeights;

// The first chooses cuDNN's plans; the second sets up whatever a library leaves to a later call.
constexpr int kWarmUpSteps = 2;
constexpr size_t kMostGraphs = 32;
constexpr size_t kMostWarmForms = 1024;

Batch samples_between(const Batch& batch, int64_t begin, int64_t end) {
  return with_each_tensor(batch, [&](const at::Tensor& rows) { return rows.slice(0, begin, end); });
}

// Some of a step's samples, and what their mean loss is divided by.
struct Part {
  Batch samples;
  double divisor;
};

std::vector<Part> parts_of(const Batches& batches, int64_t parts_each) {
  std::vector<Part> parts;
  for (const Batch& batch : batches) {
    const int64_t size = batch.size();
    const int64_t count = std::clamp<int64_t>(size, 1, parts_each);
    for (int64_t part = 0; part < count; ++part) {
      const Batch samples =
          count == 1 ? batch
                     : samples_between(batch, size * part / count, size * (part + 1) / count);
      parts.push_back({samples, static_cast<double>(std::ssize(batches) * size) /
                                    static_cast<double>(samples.size())});
    }
  }
  return parts;
}

void check_loss(const at::Tensor& loss) {
  if (!loss.defined() || loss.numel() != 1) {
    throw Error("the loss must be one number", "return its mean over the batch");
  }
  if (!loss.requires_grad()) {
    throw Error("the loss does not depend on any parameter that learns",
                "compute it from the outputs, with no detach(), item() or argmax() between");
  }
}

}  // namespace

TrainStep::TrainStep(Model model, Loss loss, const OptimizerOptions& optimizer,
                     const StepOptions& options)
    : model_(std::move(model)),
      loss_(std::move(loss)),
      options_(options),
      parallel_(std::in_place, options.group, model_.parameters(), model_.buffers()),
      optimizer_(model_.parameters(), optimizer, model_.buffers()),
      scaler_(options.device, {.enabled = options.precision == Precision::fp16}) {
  // Without a graph the model may be anyone's, and write to its weights in ways that leave no
  // trace.
  if (options.cuda_graph) HalfWeights::keep(optimizer_, dtype_of(options.precision));
}

at::Tensor TrainStep::compute(const Batches& batches) {
  const c10::AutoGradMode with_gradients(true);
  optimizer_.zero_grad();
  at::Tensor mean;
  const std::vector<Part> parts = parts_of(batches, parts_);
  for (const auto& [batch, divisor] : parts) {
    at::Tensor loss;
    {
      const Autocast autocast(options_.device.type(), dtype_of(options_.precision));
      loss = loss_(model_.forward(batch), batch);
    }
    check_loss(loss);
    if (parts.size() > 1) loss = loss.div(divisor);
    // The scaler looks at the ranks' mean, so all see the same overflows.
    const at::Tensor scaled = scaler_.scale(loss);
    parallel_ && &batch == &parts.back().samples ? parallel_->backward(scaled) : scaled.backward();
    mean = mean.defined() ? mean.add(loss.detach()) : loss.detach();
  }
  scaler_.step(optimizer_);
  scaler_.update();
  return mean;
}

bool TrainStep::may_split(const Batch& batch) const {
  // The other ranks would be left waiting in the middle of their backward pass.
  return options_.split_batches && !ranks_of(options_.group).connected() && parts_ < batch.size();
}

// A graph keeps its memory to itself, so it must leave enough for validation and for the loaders.
void TrainStep::try_validation(const Batch& batch) const {
  constexpr int64_t kBatchesInFlight = 8;
  const c10::NoGradGuard no_grad;
  const at::Tensor in_flight = batch.inputs.new_empty(kBatchesInFlight * batch.inputs.numel());
  const auto back_to_training = c10::make_scope_exit([this] { model_.set_training(true); });
  model_.set_training(false);
  const Autocast autocast(options_.device.type(), dtype_of(options_.precision));
  model_.forward(batch);
}

// Returns false if the batch may not be split any further.
bool TrainStep::split_further(const Batch& batch) {
  if (!may_split(batch)) return false;
  graphs_.clear();
  parts_ = std::min(2 * parts_, batch.size());
  optimizer_.zero_grad();
  release_gpu_cache();
  log::info(c10::str("memory     the batch of ", batch.size(),
                     " does not fit, so each step takes it in ", parts_, " parts"));
  return true;
}

void TrainStep::capture(const Batches& batches) {
  at::Tensor loss;
  auto call = std::make_unique<CapturedCall>([&](const Batches& fixed) { loss = compute(fixed); },
                                             batches, captured());
  graphs_.push_back({std::move(call), loss});
}

// The first step of a new form runs eagerly, which is the warm-up that its capture needs.
void TrainStep::capture_if_recurring(const Batches& batches) {
  if (graphs_.empty() || graphs_.size() == kMostGraphs || ranks_of(options_.group).connected())
    return;
  const BatchForm form = form_of(batches);
  if (warm_forms_.erase(form) > 0) {
    const RawTensors generators = snapshot_generators(options_.device);
    optimizer_.zero_grad();
    capture(batches);
    restore_generators(options_.device, generators);
  } else if (warm_forms_.size() < kMostWarmForms) {
    warm_forms_.insert(form);
  }
}

void TrainStep::prepare(const Batches& batches) {
  if (!options_.cuda_graph || !may_capture_ || !graphs_.empty()) return;
  const SavedState before = save_state();
  while (graphs_.empty()) {
    try {
      for (int step = 0; step < kWarmUpSteps; ++step) compute(batches);
      return_to(before);
      ranks_of(options_.group).before_capture();
      capture(batches);
      if (may_split(batches.front())) try_validation(batches.front());
    } catch (const c10::OutOfMemoryError&) {
      if (!split_further(batches.front())) explain_out_of_memory(batches, before);
    }
  }
  restore_generators(options_.device, before.generators);
}

void TrainStep::restart() {
  const c10::NoGradGuard no_grad;
  std::map<std::string, at::Tensor> averaged;
  for (const auto& [name, weight] : model_.state()) averaged["average/" + name] = weight;
  for (const auto& [name, tensor] : optimizer_.state()) {
    if (const auto weight = averaged.find(name); weight != averaged.end()) {
      tensor.copy_(weight->second);
    } else {
      tensor.zero_();
    }
  }
  Backup(GradScaler(options_.device).state()).restore(scaler_.state());
}

TrainStep::SavedState TrainStep::save_state() const {
  return {Backup(state(), options_.backs_up_on_host), snapshot_generators(options_.device)};
}

void TrainStep::return_to(const SavedState& saved) {
  optimizer_.zero_grad();
  saved.tensors.restore(state());
  HalfWeights::refresh(optimizer_);
  restore_generators(options_.device, saved.generators);
}

const at::Tensor& TrainStep::run(const Batches& batches, double lr, bool eagerly) {
  prepare(batches);
  optimizer_.set_lr(lr);
  HalfWeights::refresh(optimizer_);
  const auto graph_for_batches = [&] {
    return std::ranges::find_if(
        graphs_, [&](const StepGraph& graph) { return graph.call->has_form_of(batches); });
  };
  for (;;) {
    try {
      if (graph_for_batches() == graphs_.end()) capture_if_recurring(batches);
      const auto graph = graph_for_batches();
      if (!eagerly && graph != graphs_.end() && graph->call->replay(batches)) return graph->loss;
      return eager_loss_ = compute(batches);
    } catch (const c10::OutOfMemoryError&) {
      optimizer_.zero_grad();
      if (ranks_of(options_.group).connected()) explain_out_of_memory(batches, save_state());
      if (detail::reclaim_gpu_memory()) continue;
      if (!graphs_.empty()) {
        graphs_.clear();
        may_capture_ = false;
        release_gpu_cache();
        log::info(
            "memory     a larger batch does not fit beside the CUDA graph, so the run goes on "
            "without one");
      } else if (!split_further(batches.front())) {
        explain_out_of_memory(batches, save_state());
      }
    }
  }
}

NamedTensors TrainStep::state() const {
  NamedTensors all;
  const auto add = [&](const std::string& prefix, const NamedTensors& tensors) {
    for (const auto& [name, tensor] : tensors) all.emplace_back(prefix + name, tensor);
  };
  add("model/", model_.state());
  add("optimizer/", optimizer_.state());
  add("scaler/", scaler_.state());
  return all;
}

// Tries ever smaller batches for real, in a graph where the run would use one. Returns the number
// of parts into which a batch must be split, or nothing if no batch fits.
std::optional<int64_t> TrainStep::parts_that_fit(const Batch& batch) {
  // The other ranks take no part in this.
  parallel_.reset();
  for (int64_t parts = 2; batch.size() / parts >= 2; parts *= 2) {
    const Batches smaller(2, samples_between(batch, 0, batch.size() / parts));
    try {
      graphs_.clear();
      optimizer_.zero_grad();
      scaler_ = GradScaler(options_.device, {.enabled = options_.precision == Precision::fp16});
      release_gpu_cache();
      compute(smaller);
      optimizer_.zero_grad();
      if (options_.cuda_graph) {
        const CapturedCall trial([this](const Batches& fixed) { compute(fixed); }, smaller,
                                 nullptr);
      }
      return parts;
    } catch (const c10::OutOfMemoryError&) {
      continue;
    }
  }
  return std::nullopt;
}

void TrainStep::explain_out_of_memory(const Batches& batches, const SavedState& before) {
  const std::optional<int64_t> parts = parts_that_fit(batches.front());
  return_to(before);
  const int64_t size = batches.front().size();
  throw Error(c10::str("the GPU ran out of memory with a batch of ", size),
              parts ? c10::str("data.batch_size=", size / *parts,
                               " train.accumulate=", *parts * std::ssize(batches),
                               " fits, with about as many samples in each step")
                    : "no batch fits: lower data.image_size, choose a smaller model, or close "
                      "other programs that use the GPU");
}

}  // namespace ferry
