#include <ATen/ops/empty.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include <ferry/augment/apply.h>
#include <ferry/base/error.h>
#include <ferry/base/log.h>
#include <ferry/base/stopwatch.h>
#include <ferry/base/text.h>
#include <ferry/loader/device/assembler.h>
#include <ferry/loader/device/cuda/gpu_arena.h>
#include <ferry/loader/device/kernels.h>
#include <ferry/loader/host/output_size.h>
#include <ferry/loader/host/pixel_store.h>
#include <ferry/tensor/gpu.h>
#include <ferry/tensor/gpu_reclaim.h>

namespace ferry::detail {
namespace {

constexpr uint64_t kMiB = 1 << 20;
constexpr double kSecondsBetweenMemoryChecks = 1;

using Event = std::shared_ptr<CUevent_st>;

// A thread that waits for it sleeps, leaving its core to the workers.
Event record_event(cudaStream_t stream, bool timed = false) {
  cudaEvent_t event = nullptr;
  C10_CUDA_CHECK(cudaEventCreateWithFlags(
      &event, cudaEventBlockingSync | (timed ? cudaEventDefault : cudaEventDisableTiming)));
  Event owned(event, cudaEventDestroy);
  C10_CUDA_CHECK(cudaEventRecord(event, stream));
  return owned;
}

bool has_passed(const Event& event) {
  const cudaError_t status = cudaEventQuery(event.get());
  if (status == cudaErrorNotReady) {
    cudaGetLastError();
    return false;
  }
  C10_CUDA_CHECK(status);
  return true;
}

// Channels-last, in the nearest type that the kernels write.
at::Tensor allocate_inputs(int64_t count, int64_t channels, int64_t height, int64_t width,
                           at::Device device, at::ScalarType dtype) {
  const bool is_half = dtype == at::kHalf || dtype == at::kBFloat16;
  return at::empty({count, channels, height, width},
                   at::TensorOptions(is_half ? dtype : at::kFloat).device(device),
                   at::MemoryFormat::ChannelsLast);
}

// Uploads, decodes and augments on one side stream, whose order is what makes it safe to reuse the
// staging area, and to point a later batch at pixels that an earlier one is still bringing to the
// cache.
class GpuAssembler : public Assembler, private DeviceMemory {
 public:
  GpuAssembler(Feed& feed, at::Device device, at::ScalarType dtype)
      : feed_(feed),
        options_(feed.options()),
        device_(device),
        dtype_(dtype),
        normalization_(make_normalization(*options_.mean, *options_.std)),
        batch_bytes_(uint64_t{c10::elementSize(dtype)} * options_.batch_size *
                     output_size(options_).area() * *options_.channels),
        steps_ahead_(std::clamp<size_t>(64 * kMiB / batch_bytes_, 2, 8)) {}

  ~GpuAssembler() override {
    if (stream_) cudaStreamSynchronize(*stream_);
    if (pinned) cudaHostUnregister(feed_.memory().data());
  }

  Batch submit(HostBatch& host) override {
    if (!stream_) begin();
    const c10::cuda::CUDAStreamGuard on_side_stream(*stream_);
    release_finished();
    Upload upload{&host};
    try {
      Batch batch = enqueue(host, upload);
      uploads_.push_back(std::move(upload));
      return batch;
    } catch (...) {
      // The stream may still be reading the batch.
      cudaStreamSynchronize(*stream_);
      host.returned.clear();
      feed_.release(host);
      throw;
    }
  }

  void hand_over(const Batch& batch) override {
    const c10::cuda::CUDAGuard on_device(device_);
    const auto stream = c10::cuda::getCurrentCUDAStream();
    C10_CUDA_CHECK(cudaStreamWaitEvent(stream, latest_.get()));
    // The targets share their memory with the mixed ones.
    for (const at::Tensor* tensor : {&batch.inputs, &batch.targets}) {
      c10::cuda::CUDACachingAllocator::recordStream(tensor->storage().data_ptr(), stream);
    }
    if (arena_ && since_memory_check_.seconds() > kSecondsBetweenMemoryChecks) {
      since_memory_check_.restart();
      // Under WSL a full card gives no error, and only becomes very slow.
      if (arena_->is_in_the_way()) release_gpu_cache();
      if (arena_->is_in_the_way()) shrink_cache();
    }
    // A caller that never waits for the GPU would otherwise fill its memory with batches.
    steps_.push_back(record_event(stream));
    if (steps_.size() < steps_ahead_) return;
    C10_CUDA_CHECK(cudaEventSynchronize(steps_.front().get()));
    steps_.pop_front();
    release_finished();
  }

  void drain() override {
    if (uploads_.empty()) return;
    C10_CUDA_CHECK(cudaEventSynchronize(uploads_.back().done.get()));
    release_finished();
  }

  void open_cache() override {
    PixelStore& store = feed_.store();
    if (store.gpu_ceiling() == 0) return;
    // This is for batches in flight, and for validation.
    const uint64_t needed =
        feed_.memory().size() + (steps_ahead_ + 6) * batch_bytes_ + model_bytes() / 4;
    arena_.emplace(device_, store.gpu_ceiling(), needed);
    store.set_gpu_room(arena_->room());
    reclaimable_.emplace([this] { return shrink_cache(); });
    log::debug(fmt::format("the pixel cache may take {} on the GPU", human_bytes(arena_->room())));
  }

  uint64_t shrink_cache() override {
    if (!arena_) return 0;
    std::vector<at::Tensor> blocks = arena_->give_up_half();
    feed_.store().set_gpu_room(0);
    if (blocks.empty()) return 0;
    feed_.store().forget_on_gpu([&](const uint8_t* address) {
      return std::ranges::any_of(blocks, [&](const at::Tensor& block) {
        const auto* first = block.const_data_ptr<uint8_t>();
        return address >= first && address < first + block.nbytes();
      });
    });
    feed_.replan();
    drain();
    uint64_t bytes = 0;
    for (const at::Tensor& block : blocks) bytes += block.nbytes();
    blocks.clear();
    release_gpu_cache();
    log::info(
        fmt::format("memory     the GPU is full, so the cache gives {} back", human_bytes(bytes)));
    return bytes;
  }

 private:
  struct Upload {
    HostBatch* batch;
    Event begun;
    Event copied;
    Event done;
  };

  uint8_t* keep(size_t bytes) override { return arena_->allocate(bytes); }
  uint8_t* staging(size_t bytes) override { return at_least(staging_, bytes); }
  uint8_t* scratch(size_t bytes) override { return at_least(scratch_, bytes); }

  Batch enqueue(HostBatch& host, Upload& upload) {
    const bool is_planned = host.images == nullptr;
    Transfer transfer = is_planned ? feed_.plan_transfer(host, *this) : Transfer();
    const at::Tensor head = allocate_bytes(host.head_bytes, device_);
    const bool has_pixels = !host.pages.empty() || !is_planned;
    if (has_pixels) upload.begun = record_event(*stream_, true);
    copy({{head.data_ptr(), host.head, host.head_bytes}}, cudaMemcpyHostToDevice);
    copy(transfer.uploads, cudaMemcpyHostToDevice);
    if (has_pixels) upload.copied = record_event(*stream_, true);
    for (const Transfer::Round& round : transfer.rounds) {
      copy(round.uploads, cudaMemcpyHostToDevice);
      launch_jpegs(round.jobs, *stream_);
    }

    Batch batch = unpack(host, head, options_, dtype_);
    if (is_planned) run_kernels(host, head.data_ptr<uint8_t>(), batch);
    latest_ = upload.done = record_event(*stream_);
    if (!transfer.downloads.empty()) {
      copy(transfer.downloads, cudaMemcpyDeviceToHost);
      upload.done = record_event(*stream_);
    }
    if (arena_) feed_.store().set_gpu_room(arena_->room());
    feed_.commit(host, std::move(transfer));
    return batch;
  }

  // At most: the peak also counts another loader's cache.
  uint64_t model_bytes() const { return std::min(gpu_memory_peak(device_), 8192 * kMiB); }

  void begin() {
    const c10::cuda::CUDAGuard on_device(device_);
    // Of high priority, so that its short kernels do not queue behind a whole step.
    stream_ = c10::cuda::getStreamFromPool(true, device_.index());
    if (!options_.pin_memory) return;
    const auto ring = feed_.memory();
    pinned = cudaHostRegister(ring.data(), ring.size(), cudaHostRegisterDefault) == cudaSuccess;
    if (pinned) return;
    log::warn(fmt::format("cannot pin {} of host memory ({}), so uploads will be slower",
                          human_bytes(ring.size()), cudaGetErrorString(cudaGetLastError())));
  }

  void copy(const std::vector<Transfer::Copy>& copies, cudaMemcpyKind kind) const {
    for (const auto& [target, source, bytes] : copies) {
      C10_CUDA_CHECK(cudaMemcpyAsync(target, source, bytes, kind, *stream_));
    }
  }

  void release_finished() {
    for (; !uploads_.empty() && has_passed(uploads_.front().done); uploads_.pop_front()) {
      const Upload& upload = uploads_.front();
      if (upload.begun) {
        float milliseconds = 0;
        C10_CUDA_CHECK(
            cudaEventElapsedTime(&milliseconds, upload.begun.get(), upload.copied.get()));
        upload_seconds += milliseconds / 1000.0;
      }
      feed_.release(*upload.batch);
    }
  }

  uint8_t* at_least(at::Tensor& buffer, size_t bytes) const {
    if (!buffer.defined() || buffer.nbytes() < bytes) {
      buffer.reset();
      buffer = allocate_bytes(bytes + bytes / 4, device_);
    }
    return buffer.data_ptr<uint8_t>();
  }

  void run_kernels(const HostBatch& host, const uint8_t* head, Batch& result) {
    const int channels = *options_.channels;
    const auto [width, height] = host.extent;
    const at::Tensor inputs = allocate_inputs(host.size, channels, height, width, device_, dtype_);
    PlannedExtras extras{host.format.bytes()};
    if (host.ops != nullptr) {
      extras.ops = reinterpret_cast<const PixelOps*>(head + host.offset_of(host.ops));
    }
    if (host.ops != nullptr || host.mix.share > 0) extras.scratch = scratch(2 * inputs.numel());
    if (host.format.has_mask) {
      result.targets = at::empty({host.size, height, width}, result.targets.options());
      extras.mask_targets = result.targets.data_ptr<int64_t>();
    }
    const Unfinished batch{
        .plans = reinterpret_cast<const SamplePlan*>(head + host.offset_of(host.plans)),
        .count = host.size,
        .pixels_each = host.extent.area(),
        .width = width,
        .normalization = normalization_,
        .mix = host.mix};
    launch_planned(batch, extras, {inputs.data_ptr(), inputs.scalar_type(), channels, *stream_});
    result.inputs = inputs.to(dtype_);
  }

  Feed& feed_;
  const LoaderOptions& options_;
  const at::Device device_;
  const at::ScalarType dtype_;
  const PixelScaling normalization_;

  const uint64_t batch_bytes_;
  const size_t steps_ahead_;

  std::optional<c10::cuda::CUDAStream> stream_;
  std::deque<Upload> uploads_;
  Event latest_;
  // How far the caller's stream had got at each of the last hand-overs.
  std::deque<Event> steps_;
  std::optional<GpuArena> arena_;
  std::optional<Reclaimable> reclaimable_;
  Stopwatch since_memory_check_;
  at::Tensor staging_;
  at::Tensor scratch_;
};

}  // namespace

std::unique_ptr<Assembler> make_gpu_assembler(Feed& feed, at::Device device, at::ScalarType dtype) {
  return std::make_unique<GpuAssembler>(feed, device, dtype);
}

at::Tensor normalize_with_kernel(const at::Tensor& images, const PixelScaling& normalization,
                                 at::ScalarType dtype) {
  if (!images.is_cuda() || !images.is_contiguous() || images.numel() == 0 || !has_kernels() ||
      (images.size(3) != 1 && images.size(3) != 3)) {
    return {};
  }
  const c10::cuda::CUDAGuard on_device(images.device());
  const auto shape = images.sizes();
  const at::Tensor inputs =
      allocate_inputs(shape[0], shape[3], shape[1], shape[2], images.device(), dtype);
  launch_finish({.images = images.const_data_ptr<uint8_t>(),
                 .count = static_cast<int>(shape[0]),
                 .pixels_each = shape[1] * shape[2],
                 .width = static_cast<int>(shape[2]),
                 .normalization = normalization},
                {inputs.data_ptr(), inputs.scalar_type(), static_cast<int>(shape[3]),
                 c10::cuda::getCurrentCUDAStream()});
  return inputs.to(dtype);
}

}  // namespace ferry::detail
