#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <optional>
#include <vector>

#include <ferry/base/error.h>
#include <ferry/loader/device/cuda/events.h>

#include "native/nvcc/gpu_pool.h"

namespace ferry::python {
namespace {

// Batches of one size need fewer than this. Others would pile up.
constexpr size_t kMostSpares = 48;

// CUDA takes the default stream, and makes events, on the thread's current GPU.
class OnDevice {
 public:
  explicit OnDevice(int device) : device_(device) {
    cudaGetDevice(&before_);
    if (before_ != device_) cudaSetDevice(device_);
  }
  ~OnDevice() {
    if (before_ != device_) cudaSetDevice(before_);
  }
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;

 private:
  int device_;
  int before_ = 0;
};

}  // namespace

struct GpuPool::Block {
  void* memory;
  size_t bytes;
  // It is null if only the pipeline's own stream has used the block.
  detail::Event last_use;
};

struct GpuPool::Spares {
  const int device;
  const pid_t process = getpid();
  std::mutex mutex;
  std::vector<Block> blocks;
  bool is_closed = false;
};

struct GpuPool::Return {
  std::shared_ptr<Spares> spares;
  size_t bytes;
  std::optional<cudaStream_t> user;

  // After a fork or a failure of CUDA, the memory is left as it is.
  void operator()(uint8_t* memory) const noexcept try {
    if (getpid() != spares->process) return;
    const OnDevice on_device(spares->device);
    const std::lock_guard lock(spares->mutex);
    if (spares->is_closed) return detail::check_cuda(cudaFree(memory));
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    if (user) detail::check_cuda(cudaStreamIsCapturing(*user, &capture));
    // A graph that is being captured may read the batch at each replay.
    if (capture != cudaStreamCaptureStatusNone) return;
    spares->blocks.push_back({memory, bytes, user ? detail::record_event(*user) : nullptr});
  } catch (const std::exception&) {
    return;
  }
};

GpuPool::GpuPool(int device) : spares_(new Spares{device}) {}

GpuPool::~GpuPool() {
  {
    const std::lock_guard lock(spares_->mutex);
    spares_->is_closed = true;
  }
  GpuPool::trim();
}

void GpuPool::lend(const detail::GpuBuffer& buffer, cudaStream_t stream) {
  if (buffer) std::get_deleter<Return>(buffer)->user = stream;
}

detail::GpuBuffer GpuPool::try_allocate(size_t bytes) {
  std::unique_lock lock(spares_->mutex);
  std::vector<Block>& blocks = spares_->blocks;
  const auto spare = std::ranges::find_if(blocks, [&](const Block& block) {
    return block.bytes >= bytes && block.bytes <= 2 * bytes &&
           (!block.last_use || detail::has_passed(block.last_use));
  });
  Block block{nullptr, bytes};
  if (spare != blocks.end()) {
    block = *spare;
    blocks.erase(spare);
  }
  const bool has_too_many = blocks.size() > kMostSpares;
  lock.unlock();
  if (has_too_many) trim();
  if (block.memory == nullptr && cudaMalloc(&block.memory, bytes) != cudaSuccess) {
    cudaGetLastError();
    return nullptr;
  }
  return {static_cast<uint8_t*>(block.memory), Return{spares_, block.bytes}};
}

detail::GpuBuffer GpuPool::allocate(size_t bytes) {
  if (detail::GpuBuffer buffer = try_allocate(bytes)) return buffer;
  trim();
  if (detail::GpuBuffer buffer = try_allocate(bytes)) return buffer;
  throw Error("the GPU has no memory left for a batch",
              "lower the batch size or cache_gpu_gib, or call torch.cuda.empty_cache()");
}

uint64_t GpuPool::memory_left() const {
  size_t free = 0;
  size_t total = 0;
  detail::check_cuda(cudaMemGetInfo(&free, &total));
  return free;
}

// The framework's own figures are out of reach, so all memory in use counts.
uint64_t GpuPool::model_bytes() const {
  size_t free = 0;
  size_t total = 0;
  detail::check_cuda(cudaMemGetInfo(&free, &total));
  return total - free;
}

void GpuPool::trim() {
  std::unique_lock lock(spares_->mutex);
  const std::vector<Block> blocks = std::exchange(spares_->blocks, {});
  lock.unlock();
  // This waits for whatever still uses them.
  for (const Block& block : blocks) cudaFree(block.memory);
}

}  // namespace ferry::python
