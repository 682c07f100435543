#include <ferry/ops/nvcc/side_job.h>

#include <c10/cuda/CUDAFunctions.h>

#include <deque>
#include <map>
#include <mutex>

#include <ferry/ops/detail/backward.h>

namespace ferry::fast_path {
namespace {

// How far the side stream may fall behind, which bounds the memory that its jobs hold.
constexpr size_t most_pending = 4;

struct SideStream {
  // Not from libtorch's pool, whose streams are shared with whoever asks next.
  cudaStream_t stream = nullptr;
  std::deque<std::weak_ptr<SideJob>> pending;
};

SideStream& side_of(cudaStream_t main) {
  static std::mutex mutex;
  static std::map<std::pair<int, cudaStream_t>, SideStream> sides;
  const std::lock_guard lock(mutex);
  SideStream& side = sides[{c10::cuda::current_device(), main}];
  if (side.stream == nullptr) {
    C10_CUDA_CHECK(cudaStreamCreateWithFlags(&side.stream, cudaStreamNonBlocking));
  }
  return side;
}

}  // namespace

SideJob::~SideJob() {
  // Only after a backward pass that failed, perhaps with its capture: then there is nothing to
  // wait for, and the error is dropped.
  if (done_ && cudaStreamWaitEvent(main_, done_->get()) != cudaSuccess) cudaGetLastError();
}

void SideJob::start(cudaStream_t main, std::function<void(cudaStream_t)> work) {
  join();
  SideStream& side = side_of(main);
  for (; side.pending.size() >= most_pending; side.pending.pop_front()) {
    if (const auto oldest = side.pending.front().lock()) oldest->join();
  }
  const CudaEvent fork;
  fork.record(main);
  fork.block(side.stream);
  main_ = main;
  work_ = std::move(work);
  work_(side.stream);
  done_.emplace().record(side.stream);
  side.pending.push_back(weak_from_this());
}

void SideJob::join() {
  if (done_) done_->block(main_);
  done_.reset();
  work_ = nullptr;
}

at::Tensor SideJob::joined_before_gradient_of(const at::Tensor& parameter) {
  if (!needs_gradient({parameter})) return parameter;
  return with_late_gradient(parameter, [job = shared_from_this()] { job->join(); });
}

}  // namespace ferry::fast_path
