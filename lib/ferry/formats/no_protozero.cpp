// Stands in for onnx.cpp and tensorboard.cpp.
#include <ferry/base/error.h>
#include <ferry/formats/onnx.h>
#include <ferry/formats/tensorboard.h>

namespace ferry {
namespace {

[[noreturn]] void refuse() {
  throw Error("Ferry was built without protozero", "install libprotozero-dev and build again");
}

}  // namespace

std::string onnx::serialize(const Graph& /*content*/) { refuse(); }

std::string tensorboard_header(double /*time*/) { refuse(); }

std::string tensorboard_scalars(double /*time*/, int64_t /*step*/,
                                const std::map<std::string, double>& /*scalars*/) {
  refuse();
}

}  // namespace ferry
