#include <ferry/tensor/gpu.h>

#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <utility>

#include <ferry/base/log.h>
#include <ferry/tensor/detail/graph_tuning.h>

namespace ferry {
namespace {
namespace allocator = c10::cuda::CUDACachingAllocator;

class Event {
 public:
  Event() { C10_CUDA_CHECK(cudaEventCreate(&event_)); }
  ~Event() { cudaEventDestroy(event_); }
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;

  cudaEvent_t get() const { return event_; }
  void record() const {
    C10_CUDA_CHECK(cudaEventRecord(event_, c10::cuda::getCurrentCUDAStream()));
  }

 private:
  cudaEvent_t event_ = nullptr;
};

// libtorch sets its allocator up lazily, and its statistics throw until then.
c10::DeviceIndex initialised(c10::Device device) {
  allocator::init(c10::cuda::device_count());
  return device.has_index() ? device.index() : c10::cuda::current_device();
}

std::pair<size_t, size_t> free_and_total(c10::Device device) {
  const c10::cuda::CUDAGuard guard(initialised(device));
  std::pair<size_t, size_t> bytes;
  C10_CUDA_CHECK(cudaMemGetInfo(&bytes.first, &bytes.second));
  return bytes;
}

cudaError_t count_devices(int& count) {
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaSuccess) count = 0;
  (void)cudaGetLastError();
  return status;
}

}  // namespace

int gpu_count() {
  int count = 0;
  count_devices(count);
  return count;
}

std::string why_no_gpu() {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  if (driver == 0) return "no NVIDIA driver was found";
  int count = 0;
  return cudaGetErrorString(count_devices(count));
}

GpuInfo gpu_info(c10::Device device) {
  cudaDeviceProp card{};
  C10_CUDA_CHECK(cudaGetDeviceProperties(&card, initialised(device)));
  return {.name = card.name,
          .architecture = 10 * card.major + card.minor,
          .memory = card.totalGlobalMem};
}

uint64_t gpu_memory_left(c10::Device device) {
  const auto [free, total] = free_and_total(device);
  const double cap = allocator::getMemoryFraction(initialised(device)) * static_cast<double>(total);
  const auto reserved = static_cast<int64_t>(gpu_memory_held(device));
  return std::clamp<int64_t>(static_cast<int64_t>(cap) - reserved, 0, static_cast<int64_t>(free));
}

uint64_t gpu_memory_held(c10::Device device) {
  return allocator::getDeviceStats(initialised(device)).reserved_bytes[0].current;
}

uint64_t gpu_memory_peak(c10::Device device) {
  return allocator::getDeviceStats(initialised(device)).allocated_bytes[0].peak;
}

void release_gpu_cache() { allocator::emptyCache(); }

GpuMemoryCap::GpuMemoryCap(c10::Device device, uint64_t bytes)
    : device_(c10::kCUDA, initialised(device)),
      previous_(allocator::getMemoryFraction(device_.index())) {
  const auto total = static_cast<double>(free_and_total(device_).second);
  allocator::setMemoryFraction(std::min(static_cast<double>(bytes) / total, previous_),
                               device_.index());
}

GpuMemoryCap::~GpuMemoryCap() {
  try {
    allocator::setMemoryFraction(previous_, device_.index());
  } catch (const c10::Error& error) {
    log::debug(error.what_without_backtrace());
  }
}

void synchronize(c10::Device device) {
  if (device.is_cuda()) c10::cuda::getCurrentCUDAStream(device.index()).synchronize();
}

struct ComputeStream::State {
  // Taken once: libtorch's pool has 32 streams a priority, and then hands them out again.
  static c10::cuda::CUDAStream stream_of(c10::DeviceIndex index) {
    thread_local std::array<std::optional<c10::cuda::CUDAStream>, C10_COMPILE_TIME_MAX_GPUS>
        streams;
    if (!streams.at(index)) streams[index] = c10::cuda::getStreamFromPool(true, index);
    return *streams[index];
  }

  explicit State(c10::DeviceIndex index) : guard(stream_of(index)) {}

  c10::cuda::CUDAStreamGuard guard;
};

ComputeStream::ComputeStream(c10::Device device) {
  if (!device.is_cuda()) return;
  synchronize(device);
  state_ = std::make_unique<State>(initialised(device));
}

ComputeStream::~ComputeStream() {
  // An error here was, or will be, thrown by the work itself.
  if (state_) (void)cudaStreamSynchronize(state_->guard.current_stream());
}

struct Graph::State {
  at::cuda::CUDAGraph graph{/*keep_graph=*/true};
};

Graph::Graph(const std::function<void()>& work, const Graph* share_memory_with)
    : state_(std::make_unique<State>()) {
  C10_CUDA_CHECK(cudaDeviceSynchronize());
  // What eager steps left in the cache cannot serve the graph's own pool. Freeing it is slow, so a
  // further graph does that only if memory may run short.
  const c10::Device device(c10::kCUDA);
  if (share_memory_with == nullptr || gpu_memory_left(device) < 4 * gpu_memory_held(device)) {
    release_gpu_cache();
  }
  const c10::MempoolId_t pool = share_memory_with != nullptr
                                    ? share_memory_with->state_->graph.pool()
                                    : c10::MempoolId_t{0, 0};
  state_->graph.capture_begin(pool, cudaStreamCaptureModeThreadLocal);
  try {
    work();
  } catch (...) {
    try {
      state_->graph.capture_end();
    } catch (const c10::Error& consequence) {
      log::debug(consequence.what_without_backtrace());
    }
    throw;
  }
  state_->graph.capture_end();
  detail::tune_graph(state_->graph.raw_cuda_graph());
  state_->graph.instantiate();
}

Graph::~Graph() = default;

void Graph::replay() { state_->graph.replay(); }

struct StreamIdleClock::State {
  struct Gap {
    Event begin;
    Event end;
    bool pending = false;
  };

  void collect(Gap& gap) {
    if (!std::exchange(gap.pending, false)) return;
    float milliseconds = 0;
    C10_CUDA_CHECK(cudaEventSynchronize(gap.end.get()));
    C10_CUDA_CHECK(cudaEventElapsedTime(&milliseconds, gap.begin.get(), gap.end.get()));
    seconds += milliseconds / 1e3;
  }

  // A gap's events are reused this many steps later, by when they are long past.
  std::array<Gap, 16> gaps;
  size_t next = 0;
  double seconds = 0;
};

StreamIdleClock::StreamIdleClock() : state_(std::make_unique<State>()) {}

StreamIdleClock::~StreamIdleClock() = default;

void StreamIdleClock::begin() {
  State::Gap& gap = state_->gaps[state_->next];
  state_->collect(gap);
  gap.begin.record();
}

void StreamIdleClock::end() {
  State::Gap& gap = state_->gaps[state_->next];
  gap.end.record();
  gap.pending = true;
  state_->next = (state_->next + 1) % state_->gaps.size();
}

double StreamIdleClock::take_seconds() {
  for (State::Gap& gap : state_->gaps) state_->collect(gap);
  return std::exchange(state_->seconds, 0);
}

}  // namespace ferry
