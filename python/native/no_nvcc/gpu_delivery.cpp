#include <ferry/base/error.h>

#include "native/gpu_delivery.h"

namespace ferry::python {

std::optional<std::string> why_no_gpu_delivery() { return "Ferry was built without nvcc"; }

std::unique_ptr<GpuDelivery> make_gpu_delivery(Feed& /*feed*/, int /*device*/,
                                               Element /*element*/) {
  throw Error(*why_no_gpu_delivery());
}

}  // namespace ferry::python
