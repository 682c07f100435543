#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <vector>

#include <ferry/optim/optimizer.h>

namespace ferry {

struct GradScalerOptions {
  double init_scale = 65536;
  double growth_factor = 2;
  double backoff_factor = 0.5;
  int64_t growth_interval = 2000;
  /// False passes everything through, so that one loop serves every precision.
  bool enabled = true;
};

/// Loss scaling for fp16, with the verbs and rules of `torch.amp.GradScaler`:
///
///   scaler.scale(loss).backward();
///   scaler.step(optimizer);  // skipped if a gradient overflowed
///   scaler.update();
///
/// With a ferry::Optimizer nothing waits for the device. With one from `torch::optim`, `step`
/// must read the overflow flag.
class GradScaler {
 public:
  explicit GradScaler(at::Device device, const GradScalerOptions& options = {});

  at::Tensor scale(const at::Tensor& loss) const;

  /// Optional, before `step`: gives the gradients their true size, to clip or inspect them.
  void unscale(Optimizer& optimizer) { unscale(&optimizer, optimizer.parameters()); }
  template <class TorchOptimizer>
  void unscale(TorchOptimizer& optimizer) {
    unscale(&optimizer, parameters_of(optimizer));
  }

  void step(Optimizer& optimizer);
  template <class TorchOptimizer>
  void step(TorchOptimizer& optimizer) {
    if (may_step(&optimizer, parameters_of(optimizer))) optimizer.step();
  }

  /// Once an iteration, after every optimizer's step.
  void update();

  /// Waits for the device.
  double get_scale() const;
  /// To be saved, or overwritten in place.
  NamedTensors state() const;

 private:
  // What has happened to one optimizer since the last update.
  struct Round {
    at::Tensor overflow;
    bool unscaled = false;
    bool stepped = false;
  };

  template <class TorchOptimizer>
  static std::vector<at::Tensor> parameters_of(TorchOptimizer& optimizer) {
    std::vector<at::Tensor> all;
    for (auto& group : optimizer.param_groups()) {
      all.insert(all.end(), group.params().begin(), group.params().end());
    }
    return all;
  }

  Round& round_before_step(const void* optimizer);
  void unscale(const void* optimizer, const std::vector<at::Tensor>& parameters);
  bool may_step(const void* optimizer, const std::vector<at::Tensor>& parameters);

  GradScalerOptions options_;
  at::Tensor scale_;
  at::Tensor clean_steps_;
  std::map<const void*, Round> rounds_;
};

}  // namespace ferry
