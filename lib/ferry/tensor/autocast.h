#pragma once

#include <c10/core/DeviceType.h>
#include <c10/core/ScalarType.h>

namespace ferry {

/// While it lives, this thread's operators on that kind of device run in mixed precision, as
/// under `torch.autocast`. Keep backward outside it. at::kFloat turns autocast off.
class Autocast {
 public:
  Autocast(c10::DeviceType device, c10::ScalarType dtype);
  ~Autocast();
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;

  /// The 16-bit type in force on this thread, or at::kFloat.
  static c10::ScalarType current(c10::DeviceType device);

 private:
  c10::DeviceType device_;
  bool was_enabled_;
  bool was_caching_;
  c10::ScalarType previous_dtype_;
};

}  // namespace ferry
