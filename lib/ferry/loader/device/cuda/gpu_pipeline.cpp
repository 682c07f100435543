#include <ferry/loader/device/cuda/gpu_pipeline.h>

#include <fmt/core.h>

#include <algorithm>

#include <ferry/augment/apply.h>
#include <ferry/base/log.h>
#include <ferry/base/text.h>
#include <ferry/loader/host/output_size.h>
#include <ferry/loader/host/pixel_store.h>

namespace ferry::detail {
namespace {

constexpr uint64_t kMiB = 1 << 20;
constexpr double kSecondsBetweenMemoryChecks = 1;

uint64_t values_in_batch(const LoaderOptions& options) {
  return output_size(options).area() * options.batch_size * *options.channels;
}

}  // namespace

GpuPipeline::GpuPipeline(Feed& feed, GpuAllocator& allocator, int device, cudaStream_t stream,
                         FloatType dtype)
    : feed_(feed),
      allocator_(allocator),
      device_(device),
      stream_(stream),
      dtype_(dtype),
      batch_bytes_(bytes_of_each(dtype) * values_in_batch(feed.options())),
      steps_ahead_(std::clamp<size_t>(64 * kMiB / batch_bytes_, 2, 8)) {
  PinnableMemory& ring = feed.memory();
  if (!feed.options().pin_memory) ring.pinning.reset();
  if (!feed.options().pin_memory || ring.pinning) return;
  if (cudaHostRegister(ring.data(), ring.size(), cudaHostRegisterDefault) == cudaSuccess) {
    ring.pinning.reset(ring.data(), [device](void* memory) {
      cudaSetDevice(device);
      cudaHostUnregister(memory);
    });
    return;
  }
  log::warn(fmt::format("cannot pin {} of host memory ({}), so uploads will be slower",
                        human_bytes(ring.size()), cudaGetErrorString(cudaGetLastError())));
}

GpuPipeline::~GpuPipeline() {
  cudaStreamSynchronize(stream_);
  if (!feed_.options().shared_cache) feed_.memory().pinning.reset();
  if (!arena_) return;
  for (const auto& [memory, bytes] : arena_->blocks())
    feed_.store().inherit_gpu_block(memory, bytes);
}

uint8_t* GpuPipeline::at_least(GrowingBuffer& buffer, size_t bytes) {
  if (buffer.bytes < bytes) {
    buffer = {};
    buffer = {allocator_.allocate(bytes + bytes / 4), bytes + bytes / 4};
  }
  return buffer.memory.get();
}

void GpuPipeline::copy(const std::vector<Transfer::Copy>& copies, cudaMemcpyKind kind) const {
  for (const auto& [target, source, bytes] : copies) {
    check_cuda(cudaMemcpyAsync(target, source, bytes, kind, stream_));
  }
}

void GpuPipeline::augment(const HostBatch& host, GpuBatch& batch) {
  const LoaderOptions& options = feed_.options();
  const size_t pixels = host.size * host.extent.area();
  const size_t values = pixels * host.format.channels;
  const uint8_t* head = batch.head.get();
  batch.inputs = allocator_.allocate(values * bytes_of_each(dtype_));
  PlannedExtras extras{host.format.bytes()};
  if (host.ops != nullptr) {
    extras.ops = reinterpret_cast<const PixelOps*>(head + host.offset_of(host.ops));
  }
  if (host.ops != nullptr || host.mix.share > 0) extras.scratch = scratch(2 * values);
  if (host.format.has_mask) {
    batch.masks = allocator_.allocate(pixels * sizeof(int64_t));
    extras.mask_targets = reinterpret_cast<int64_t*>(batch.masks.get());
  }
  launch_planned({.plans = reinterpret_cast<const SamplePlan*>(head + host.offset_of(host.plans)),
                  .count = host.size,
                  .pixels_each = host.extent.area(),
                  .width = host.extent.width,
                  .normalization = make_normalization(*options.mean, *options.std),
                  .mix = host.mix},
                 extras, {batch.inputs.get(), dtype_, host.format.channels, stream_});
}

GpuBatch GpuPipeline::enqueue(HostBatch& host, Upload& upload) {
  const bool is_planned = host.images == nullptr;
  Transfer transfer = is_planned ? feed_.plan_transfer(host, *this) : Transfer();
  GpuBatch batch{allocator_.allocate(host.head_bytes)};
  const bool has_pixels = !host.pages.empty() || !is_planned;
  if (has_pixels) upload.begun = record_event(stream_, true);
  copy({{batch.head.get(), host.head, host.head_bytes}}, cudaMemcpyHostToDevice);
  copy(transfer.uploads, cudaMemcpyHostToDevice);
  if (has_pixels) upload.copied = record_event(stream_, true);
  for (const Transfer::Round& round : transfer.rounds) {
    copy(round.uploads, cudaMemcpyHostToDevice);
    launch_jpegs(round.jobs, stream_);
  }
  if (is_planned) augment(host, batch);
  ready_ = upload.done = record_event(stream_);
  if (!transfer.downloads.empty()) {
    copy(transfer.downloads, cudaMemcpyDeviceToHost);
    upload.done = record_event(stream_);
  }
  if (arena_) feed_.store().set_gpu_room(arena_->room());
  feed_.commit(host, std::move(transfer));
  return batch;
}

GpuBatch GpuPipeline::submit(HostBatch& host) {
  Upload upload{&host};
  try {
    release_finished();
    GpuBatch batch = enqueue(host, upload);
    uploads_.push_back(std::move(upload));
    return batch;
  } catch (...) {
    // The stream may still be reading the batch.
    cudaStreamSynchronize(stream_);
    feed_.release(host);
    throw;
  }
}

void GpuPipeline::hand_over(cudaStream_t stream) {
  check_cuda(cudaStreamWaitEvent(stream, ready_.get()));
  if (arena_ && since_memory_check_.seconds() > kSecondsBetweenMemoryChecks) {
    since_memory_check_.restart();
    // Under WSL a full GPU gives no error, and only becomes very slow.
    if (arena_->is_in_the_way()) allocator_.trim();
    if (arena_->is_in_the_way()) shrink_cache();
  }
  // A caller that never waits for the GPU would otherwise fill its memory with batches.
  steps_.push_back(record_event(stream));
  if (steps_.size() < steps_ahead_) return;
  check_cuda(cudaEventSynchronize(steps_.front().get()));
  steps_.pop_front();
  release_finished();
}

void GpuPipeline::release_finished() {
  for (; !uploads_.empty() && has_passed(uploads_.front().done); uploads_.pop_front()) {
    const Upload& upload = uploads_.front();
    if (upload.begun) {
      float milliseconds = 0;
      check_cuda(cudaEventElapsedTime(&milliseconds, upload.begun.get(), upload.copied.get()));
      upload_seconds_ += milliseconds / 1000.0;
    }
    feed_.release(*upload.batch);
  }
}

void GpuPipeline::drain() {
  if (uploads_.empty()) return;
  check_cuda(cudaEventSynchronize(uploads_.back().done.get()));
  release_finished();
}

void GpuPipeline::open_cache() {
  PixelStore& store = feed_.store();
  if (store.gpu_ceiling() == 0) return;
  // This is for batches in flight, and for validation. The model's figure may count another cache.
  const uint64_t needed = feed_.memory().size() + (steps_ahead_ + 6) * batch_bytes_ +
                          std::min(allocator_.model_bytes(), 8192 * kMiB) / 4;
  arena_.emplace(allocator_, device_, store.gpu_ceiling(), needed);
  store.set_gpu_room(arena_->room());
  log::debug(fmt::format("the cache may take {} on the GPU", human_bytes(arena_->room())));
}

uint64_t GpuPipeline::shrink_cache() {
  if (!arena_) return 0;
  std::vector<GpuArena::Block> blocks = arena_->give_up_half();
  feed_.store().set_gpu_room(0);
  if (blocks.empty()) return 0;
  feed_.store().forget_on_gpu([&](const uint8_t* address) {
    return std::ranges::any_of(blocks, [&](const auto& block) { return block.holds(address); });
  });
  feed_.replan();
  drain();
  uint64_t bytes = 0;
  for (const GpuArena::Block& block : blocks) bytes += block.bytes;
  blocks.clear();
  allocator_.trim();
  log::info(
      fmt::format("memory     the GPU is full, so the cache gives {} back", human_bytes(bytes)));
  return bytes;
}

}  // namespace ferry::detail
