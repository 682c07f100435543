#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>

namespace ferry::doctor {

// By name, as metrics.jsonl has them. A figure that this machine does not report is absent.
using Usage = std::map<std::string, double>;

struct MonitorOptions {
  // As CUDA counts cards; empty when training on the CPU.
  std::optional<int> cuda_device;
  double period_seconds = 0.5;
  // Where /proc and /sys are.
  std::filesystem::path root = "/";
};

// Samples the GPU, the CPU and memory from a thread of its own. It logs one warning when VRAM is
// about to spill into system RAM, and one when memory keeps growing. A machine or driver that
// reports nothing, fails or hangs costs figures, never the run.
class Monitor {
 public:
  explicit Monitor(const MonitorOptions& options = {});
  ~Monitor();
  Monitor(const Monitor&) = delete;
  Monitor& operator=(const Monitor&) = delete;

  // Since the last call. Call it after each epoch: caches fill during the first, so memory is
  // expected to stay flat only from the first call on.
  Usage take_averages();

  // Of the whole run, less its first epoch once there is a second.
  Usage totals() const;

  // Whether the kernel may soon kill a process for memory. Cheap enough to ask at every step.
  bool memory_nearly_exhausted() const;

 private:
  class Sampler;
  std::shared_ptr<Sampler> sampler_;
};

}  // namespace ferry::doctor
