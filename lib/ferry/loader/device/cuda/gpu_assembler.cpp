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
#include <ferry/base/text.h>
#include <ferry/doctor/gpu_limits.h>
#include <ferry/loader/device/assembler.h>
#include <ferry/loader/device/kernels.h>
#include <ferry/loader/device/nvjpeg.h>
#include <ferry/loader/host/output_size.h>
#include <ferry/loader/host/pixel_store.h>
#include <ferry/tensor/gpu.h>

namespace ferry::detail {
namespace {

constexpr uint64_t kMiB = 1 << 20;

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

at::Tensor allocate_bytes(size_t bytes, at::Device device) {
  return at::empty({static_cast<int64_t>(bytes)}, at::TensorOptions(at::kByte).device(device));
}

// Channels-last, in the nearest type that the kernels write.
at::Tensor allocate_inputs(int64_t count, int64_t channels, int64_t height, int64_t width,
                           at::Device device, at::ScalarType dtype) {
  const bool is_half = dtype == at::kHalf || dtype == at::kBFloat16;
  return at::empty({count, channels, height, width},
                   at::TensorOptions(is_half ? dtype : at::kFloat).device(device),
                   at::MemoryFormat::ChannelsLast);
}

// The GPU's tier of the pixel cache. It grows in blocks, and never into the headroom, of
// which `needed` is the part that the run is known to use.
class GpuArena {
 public:
  GpuArena(at::Device device, uint64_t ceiling, uint64_t needed)
      : device_(device),
        free_(device.index()),
        headroom_(needed + std::max(512 * kMiB, memory_left() / 8)),
        unallocated_(std::min(ceiling, spare())) {}

  uint64_t room() const { return unallocated_ + left_in_block_; }

  // Null, and from then on no room, when it is full.
  uint8_t* allocate(size_t bytes) {
    if (bytes > left_in_block_ && !open_block(bytes)) {
      unallocated_ = left_in_block_ = 0;
      return nullptr;
    }
    left_in_block_ -= bytes;
    return blocks_.back().data_ptr<uint8_t>() + left_in_block_;
  }

 private:
  uint64_t memory_left() const { return free_.at_most(gpu_memory_left(device_)); }
  uint64_t spare() const { return std::max(memory_left(), headroom_) - headroom_; }

  bool open_block(uint64_t at_least) {
    const uint64_t wanted = 16 * kMiB << std::min<size_t>(blocks_.size(), 4);
    const uint64_t bytes = std::min({std::max(wanted, at_least), unallocated_, spare()});
    if (bytes < at_least) return false;
    try {
      blocks_.push_back(allocate_bytes(bytes, device_));
    } catch (const c10::OutOfMemoryError&) {
      return false;
    }
    unallocated_ -= bytes;
    left_in_block_ = bytes;
    return true;
  }

  at::Device device_;
  doctor::FreeGpuMemory free_;
  uint64_t headroom_;
  uint64_t unallocated_;
  uint64_t left_in_block_ = 0;
  std::vector<at::Tensor> blocks_;
};

// Uploads and augments on one side stream, whose order is what makes it safe to reuse the staging
// area, and to point a later batch at pixels that an earlier one is still bringing to the cache.
class GpuAssembler : public Assembler {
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
    const bool has_pixels = !host.pages.empty() || host.images != nullptr;
    if (has_pixels) upload.begun = record_event(*stream_, true);
    if (!host.pages.empty() && host.images == nullptr) upload_pages(host);
    const at::Tensor head = allocate_bytes(host.head_bytes, device_);
    copy(head.data_ptr(), host.head, host.head_bytes);
    if (has_pixels) upload.copied = record_event(*stream_, true);

    Batch batch = unpack(host, head, options_, dtype_);
    if (host.images == nullptr) run_kernels(host, head.data_ptr<uint8_t>(), batch);
    latest_ = upload.done = record_event(*stream_);
    uploads_.push_back(std::move(upload));
    return batch;
  }

  void hand_over(const Batch& batch) override {
    const c10::cuda::CUDAGuard on_device(device_);
    const auto stream = c10::cuda::getCurrentCUDAStream();
    C10_CUDA_CHECK(cudaStreamWaitEvent(stream, latest_.get()));
    // The targets share their memory with the mixed ones.
    for (const at::Tensor* tensor : {&batch.inputs, &batch.targets}) {
      c10::cuda::CUDACachingAllocator::recordStream(tensor->storage().data_ptr(), stream);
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
    C10_CUDA_CHECK(cudaEventSynchronize(latest_.get()));
    release_finished();
  }

  void open_cache() override {
    if (options_.nvjpeg != Nvjpeg::off) start_nvjpeg();
    PixelStore& store = feed_.store();
    if (store.gpu_ceiling() == 0) return;
    // This is for batches in flight, and for validation.
    const uint64_t needed =
        feed_.memory().size() + (steps_ahead_ + 4) * batch_bytes_ + model_bytes() / 4;
    arena_.emplace(device_, store.gpu_ceiling(), needed);
    store.set_gpu_room(arena_->room());
    log::debug(fmt::format("the pixel cache may take {} on the GPU", human_bytes(arena_->room())));
  }

 private:
  struct Upload {
    HostBatch* batch;
    Event begun;
    Event copied;
    Event done;
  };

  void start_nvjpeg() {
    try {
      if (!has_kernels()) throw Error("Ferry was built without nvcc");
      for (int i = 0; i < kMaxDeviceDecoders; ++i) {
        feed_.add_worker(make_nvjpeg_decoder(options_.nvjpeg, device_));
      }
    } catch (const Error& error) {
      log::warn(fmt::format("data.nvjpeg is set, but {}; the CPU decodes alone", error.what()));
    }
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

  void copy(void* target, const void* source, size_t bytes) const {
    C10_CUDA_CHECK(cudaMemcpyAsync(target, source, bytes, cudaMemcpyHostToDevice, *stream_));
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

  // Each page goes straight to the cache, or else to the staging area.
  void upload_pages(HostBatch& host) {
    std::vector<uint8_t*> kept(host.pages.size());
    size_t staged_bytes = 0;
    for (size_t i = 0; i < kept.size(); ++i) {
      if (host.pages[i].to_keep) kept[i] = arena_->allocate(host.pages[i].used);
      if (kept[i] == nullptr) staged_bytes += host.pages[i].used;
    }
    std::vector<uint8_t*> addresses = kept;
    uint8_t* staging = staged_bytes > 0 ? at_least(staging_, staged_bytes) : nullptr;
    for (size_t i = 0; i < kept.size(); ++i) {
      const Page& page = host.pages[i];
      if (kept[i] == nullptr) addresses[i] = std::exchange(staging, staging + page.used);
      copy(addresses[i], page.data, page.used);
    }
    for (int row = 0; row < host.size; ++row) {
      const Placement& place = host.placements[row];
      if (place.page < 0) continue;
      host.plans[row].pixels = addresses[place.page] + place.crop_offset;
      if (kept[place.page] == nullptr) continue;
      feed_.store().kept_on_gpu(host.samples[row], kept[place.page] + place.image_offset,
                                place.size);
    }
    if (arena_) feed_.store().set_gpu_room(arena_->room());
  }

  void run_kernels(const HostBatch& host, const uint8_t* head, Batch& result) {
    const int channels = *options_.channels;
    const auto [width, height] = host.extent;
    const at::Tensor inputs = allocate_inputs(host.size, channels, height, width, device_, dtype_);
    PlannedExtras extras{host.format.bytes()};
    if (host.ops != nullptr) {
      extras.ops = reinterpret_cast<const PixelOps*>(head + host.offset_of(host.ops));
    }
    if (host.ops != nullptr || host.mix.share > 0)
      extras.scratch = at_least(scratch_, 2 * inputs.numel());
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
