#include <ferry/loader/device/kernels.h>

#include <ferry/base/error.h>

namespace ferry::detail {
namespace {

[[noreturn]] void throw_no_kernels() { throw Error("this build has no CUDA kernels"); }

}  // namespace

bool has_kernels() { return false; }

void launch_jpegs(const jpeg::JobList& /*jobs*/, CUstream_st* /*stream*/) { throw_no_kernels(); }

void launch_planned(Unfinished /*batch*/, const PlannedExtras& /*extras*/,
                    const KernelOutput& /*output*/) {
  throw_no_kernels();
}

void launch_finish(const Unfinished& /*batch*/, const KernelOutput& /*output*/) {
  throw_no_kernels();
}

}  // namespace ferry::detail
