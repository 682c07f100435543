#pragma once

#include <c10/core/Device.h>

#include <future>
#include <optional>
#include <string>

#include <ferry/experiment/settings.h>
#include <ferry/tensor/gpu.h>
#include <ferry/tensor/math_modes.h>

namespace ferry {

// The device that a config runs on, with libtorch set up for it while this lives.
class Hardware {
 public:
  // Settles `device`, the precision and the CUDA graph in `settings`, and says what it chose.
  // CUDA starts up in the background.
  explicit Hardware(Settings& settings);
  ~Hardware();

  c10::Device device() const { return device_; }
  std::optional<int> cuda_index() const;
  const std::string& name() const { return name_; }

  // Waits for CUDA, and caps its memory. Call it before the first tensor goes to the device.
  void wait_until_ready();

 private:
  c10::Device device_;
  std::string name_;
  std::optional<double> cap_gib_;
  std::optional<int> threads_before_;
  std::optional<MathModes> modes_;
  std::optional<GpuMemoryCap> cap_;
  std::future<void> start_up_;
};

}  // namespace ferry
