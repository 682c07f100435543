#include <ferry/tensor/autocast.h>

#include <ATen/autocast_mode.h>

namespace ferry {
namespace amp = at::autocast;

Autocast::Autocast(c10::DeviceType device, c10::ScalarType dtype)
    : device_(device),
      was_enabled_(amp::is_autocast_enabled(device)),
      was_caching_(amp::is_autocast_cache_enabled()),
      previous_dtype_(amp::get_autocast_dtype(device)) {
  const bool enabled = dtype == at::kHalf || dtype == at::kBFloat16;
  amp::set_autocast_enabled(device, enabled);
  if (enabled) amp::set_autocast_dtype(device, dtype);
  // Cached casts outlive an update of their weights, and a CUDA graph cannot hold them.
  amp::set_autocast_cache_enabled(false);
}

Autocast::~Autocast() {
  amp::set_autocast_cache_enabled(was_caching_);
  amp::set_autocast_dtype(device_, previous_dtype_);
  amp::set_autocast_enabled(device_, was_enabled_);
}

c10::ScalarType Autocast::current(c10::DeviceType device) {
  return amp::is_autocast_enabled(device) ? amp::get_autocast_dtype(device) : at::kFloat;
}

}  // namespace ferry
