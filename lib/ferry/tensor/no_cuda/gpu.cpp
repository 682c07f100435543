#include <ferry/tensor/gpu.h>

#include <ferry/base/error.h>

namespace ferry {
namespace {

[[noreturn]] void no_cuda() { throw Error(why_no_gpu(), "build Ferry with a CUDA libtorch"); }

}  // namespace

int gpu_count() { return 0; }
std::string why_no_gpu() { return "this libtorch was built without CUDA"; }
GpuInfo gpu_info(c10::Device) { no_cuda(); }
uint64_t gpu_memory_left(c10::Device) { return 0; }
uint64_t gpu_memory_held(c10::Device) { return 0; }

uint64_t gpu_memory_peak(c10::Device) { return 0; }
void release_gpu_cache() {}
void synchronize(c10::Device) {}

GpuMemoryCap::GpuMemoryCap(c10::Device device, uint64_t) : device_(device) { no_cuda(); }
GpuMemoryCap::~GpuMemoryCap() = default;

struct ComputeStream::State {};
ComputeStream::ComputeStream(c10::Device) {}
ComputeStream::~ComputeStream() = default;

struct Graph::State {};
Graph::Graph(const std::function<void()>&, const Graph*) { no_cuda(); }
Graph::~Graph() = default;
void Graph::replay() { no_cuda(); }

struct StreamIdleClock::State {};
StreamIdleClock::StreamIdleClock() { no_cuda(); }
StreamIdleClock::~StreamIdleClock() = default;
void StreamIdleClock::begin() {}
void StreamIdleClock::end() {}
double StreamIdleClock::take_seconds() { return 0; }

}  // namespace ferry
