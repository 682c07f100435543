#include <ferry/loader/loader.h>

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <fmt/core.h>

#include <cstring>

#include <ferry/augment/apply.h>
#include <ferry/base/error.h>
#include <ferry/loader/assembler.h>
#include <ferry/loader/device/kernels.h>
#include <ferry/loader/host/pixel_store.h>
#include <ferry/tensor/gpu_reclaim.h>

namespace ferry {
namespace {

// For callers with a loop of their own, who never say that they have settled.
constexpr int64_t kBatchesToSettle = 32;

// The twins of the kernels. These tensors are N x H x W x C.
at::Tensor normalize(const at::Tensor& images, const PixelScaling& normalization) {
  at::Tensor values = images.to(at::kFloat);
  for (int64_t c = 0; c < images.size(3); ++c) {
    values.select(3, c).mul_(normalization.gain[c]).add_(normalization.bias[c]);
  }
  return values;
}

at::Tensor inside(const at::Tensor& images, const Box& box) {
  return images.slice(-3, box.top, box.bottom).slice(-2, box.left, box.right);
}

void erase_and_mix(const at::Tensor& values, const HostBatch& batch) {
  for (int row = 0; row < batch.size; ++row) {
    const Box& erased = batch.plans[row].erased;
    if (!erased.empty()) inside(values.select(0, row), erased).zero_();
  }
  if (!batch.mix.patch.empty()) {
    const at::Tensor patches = inside(values, batch.mix.patch);
    patches.copy_(patches.roll(1, 0));
  } else if (batch.mix.share > 0) {
    values.lerp_(values.roll(1, 0), batch.mix.share);
  }
}

at::Tensor as_inputs(const at::Tensor& values, at::ScalarType dtype) {
  return values.to(dtype).permute({0, 3, 1, 2});
}

at::Tensor copy_to_tensor(const uint8_t* bytes, size_t count) {
  at::Tensor tensor = at::empty({static_cast<int64_t>(count)}, at::kByte);
  std::memcpy(tensor.data_ptr(), bytes, count);
  return tensor;
}

at::Tensor targets_of_mask(const at::Tensor& classes) {
  return classes.to(at::kLong).masked_fill_(classes.eq(kVoid), kIgnoredTarget);
}

at::Tensor targets_from_bytes(const at::Tensor& bytes, const HostBatch& batch) {
  return batch.target_size == 0 ? bytes.view(at::kLong)
                                : bytes.view(at::kFloat).view({batch.size, -1});
}

// The tensors are views of the image's own bytes, which nothing may change.
Batch bytes_of_large_image(const HostBatch& host) {
  const at::Tensor pixels = at::from_blob(
      const_cast<uint8_t*>(host.large_image.get()),
      {1, host.extent.height, host.extent.width, host.format.bytes()},
      [owner = host.large_image](void* /*data*/) {}, at::kByte);
  return {
      .inputs = pixels.narrow(3, 0, host.format.channels).permute({0, 3, 1, 2}),
      .targets = host.format.has_mask
                     ? pixels.select(3, host.format.channels)
                     : targets_from_bytes(copy_to_tensor(host.targets, host.target_bytes()), host)};
}

class CpuAssembler : public detail::Assembler {
 public:
  CpuAssembler(Feed& feed, at::ScalarType dtype) : feed_(feed), dtype_(dtype) {}

  Batch submit(HostBatch& host) override {
    const at::Tensor head = copy_to_tensor(host.head, host.head_bytes);
    Batch batch = detail::unpack(host, head, feed_.options(), dtype_);
    feed_.release(host);
    return batch;
  }

 private:
  Feed& feed_;
  at::ScalarType dtype_;
};

// Without an index, a CUDA device is the first.
at::Device checked(at::Device device) {
  if (device.is_cuda()) return {at::kCUDA, std::max<at::DeviceIndex>(device.index(), 0)};
  if (device.is_cpu()) return device;
  throw InputError(fmt::format("cannot load batches onto {}", device.str()), "use cpu or cuda");
}

}  // namespace

Batch detail::unpack(const HostBatch& batch, const at::Tensor& head, const LoaderOptions& options,
                     at::ScalarType dtype) {
  const auto array = [&](const void* first, size_t bytes_each) {
    return head.narrow(0, batch.offset_of(first), batch.size * bytes_each);
  };
  Batch result{.targets = targets_from_bytes(array(batch.targets, batch.target_bytes()), batch)};
  if (batch.mixed_targets != nullptr) {
    result.mixed_targets =
        targets_from_bytes(array(batch.mixed_targets, batch.target_bytes()), batch);
    result.mixed_share = array(batch.mixed_shares, sizeof(float)).view(at::kFloat);
  }
  if (batch.images == nullptr) return result;

  at::Tensor pixels = head;
  const uint8_t* start = batch.head;
  if (!batch.whole_images.empty()) {
    start = batch.whole_images.data();
    pixels = copy_to_tensor(start, batch.whole_images.size()).to(head.device());
  }
  const auto planes = [&](const uint8_t* first, int64_t channels) {
    const auto [width, height] = batch.extent;
    return pixels.narrow(0, first - start, batch.size * batch.extent.area() * channels)
        .view({batch.size, height, width, channels});
  };
  if (batch.masks != nullptr) result.targets = targets_of_mask(planes(batch.masks, 1).squeeze(3));
  const at::Tensor values = normalize(planes(batch.images, *options.channels),
                                      make_normalization(*options.mean, *options.std));
  erase_and_mix(values, batch);
  result.inputs = as_inputs(values, dtype);
  return result;
}

struct Loader::State {
  struct Submitted {
    Position position;
    std::vector<uint32_t> samples;
    // Nothing where no sample was readable.
    std::optional<Batch> batch;
    // Then the assembler has not seen it, and it holds bytes.
    bool is_large = false;
  };

  State(std::shared_ptr<const Dataset> dataset, LoaderOptions options, Split split,
        at::Device device, at::ScalarType dtype)
      : split(split),
        device(device),
        dtype(dtype),
        feed(std::move(dataset), std::move(options), split,
             device.is_cuda() && detail::has_kernels() ? Delivery::planned : Delivery::rendered),
        assembler(device.is_cuda() ? detail::make_gpu_assembler(feed, device, dtype)
                                   : std::make_unique<CpuAssembler>(feed, dtype)) {}

  Submitted submit() {
    for (const Position position = feed.position();; feed.seek(position)) {
      try {
        return try_submit();
      } catch (const c10::OutOfMemoryError&) {
        if (!detail::reclaim_gpu_memory()) throw;
      }
    }
  }

  Submitted try_submit() {
    if (!feed.ready()) assembler->drain();
    HostBatch& host = feed.take();
    Submitted submitted{host.position, host.samples};
    if (host.size > 0 && !host.is_large) {
      submitted.batch = assembler->submit(host);
      return submitted;
    }
    submitted.is_large = host.is_large;
    if (host.size > 0) submitted.batch = bytes_of_large_image(host);
    feed.release(host);
    return submitted;
  }

  at::Tensor inputs_of(const at::Tensor& images) const {
    if (images.scalar_type() != at::kByte) return images.contiguous(at::MemoryFormat::ChannelsLast);
    return normalize_images(images.permute({0, 2, 3, 1}).contiguous().to(device),
                            *feed.options().mean, *feed.options().std, dtype);
  }

  Batch finish_large_image(const Batch& bytes) const {
    const at::Tensor targets = bytes.targets.to(device);
    return {inputs_of(bytes.inputs), targets.dim() == 3 ? targets_of_mask(targets) : targets};
  }

  // Returns how long the workers have been busy, as if all had worked side by side.
  double busy_seconds() const {
    const LoaderTimes times = feed.times();
    return (times.reading + times.decoding) / times.workers;
  }

  const Split split;
  const at::Device device;
  const at::ScalarType dtype;
  Feed feed;
  const std::unique_ptr<detail::Assembler> assembler;

  std::pair<int, int> share{0, 1};
  int64_t next_batch = 0;
  // Submitted before it was asked for, so that its upload overlaps the step before it.
  std::optional<Submitted> early;
  std::vector<uint32_t> last_samples;
  int64_t batches_given = 0;
  bool is_settled = false;
  bool leaves_bytes = false;
  double busy_until_last_batch = 0;
};

Loader::Loader(std::shared_ptr<const Dataset> dataset, LoaderOptions options, Split split,
               at::Device device, at::ScalarType dtype)
    : state_(std::make_unique<State>(std::move(dataset), std::move(options), split, checked(device),
                                     dtype)) {}

Loader::~Loader() = default;

at::Device Loader::device() const { return state_->device; }

int64_t Loader::batches_per_epoch() const { return state_->feed.batches_per_epoch(); }

void Loader::start(int64_t epoch, int64_t first_batch) {
  if (epoch < 0 || first_batch < 0 || first_batch > batches_per_epoch()) {
    throw Error(fmt::format("cannot start at batch {} of epoch {}: an epoch has {} batches",
                            first_batch, epoch, batches_per_epoch()));
  }
  State& state = *state_;
  state.next_batch = first_batch;
  if (batches_per_epoch() == 0) return;
  const Position upcoming = state.early ? state.early->position : state.feed.position();
  Position wanted{epoch + first_batch / batches_per_epoch(), first_batch % batches_per_epoch()};
  // Validation's epochs are all alike.
  if (state.split == Split::validation) wanted.epoch = upcoming.epoch;
  if (state.early && wanted == upcoming) return;
  state.early.reset();
  state.feed.seek(wanted);
}

std::optional<Batch> Loader::next() {
  State& state = *state_;
  if (state.batches_given >= kBatchesToSettle) settled();
  while (state.next_batch < batches_per_epoch()) {
    State::Submitted current = state.early ? *std::exchange(state.early, {}) : state.submit();
    ++state.next_batch;
    if (!current.batch) continue;
    if (!current.is_large) {
      state.assembler->hand_over(*current.batch);
    } else if (!state.leaves_bytes) {
      current.batch = state.finish_large_image(*current.batch);
    }
    if (state.device.is_cuda() && state.feed.ready()) state.early = state.submit();
    state.last_samples = std::move(current.samples);
    ++state.batches_given;
    state.busy_until_last_batch = state.busy_seconds();
    return std::move(current.batch);
  }
  return std::nullopt;
}

bool Loader::share(int rank, int processes) {
  State& state = *state_;
  state.feed.share(rank, processes);
  if (state.share != std::pair(rank, processes)) {
    state.share = {rank, processes};
    state.early.reset();
    state.next_batch = 0;
  }
  return true;
}

double Loader::seconds_worked_ahead() const {
  return state_->busy_seconds() - state_->busy_until_last_batch;
}

void Loader::settled() {
  if (std::exchange(state_->is_settled, true)) return;
  state_->assembler->open_cache();
  state_->feed.settle();
}

const LoaderOptions& Loader::options() const { return state_->feed.options(); }

const std::vector<uint32_t>& Loader::last_samples() const { return state_->last_samples; }

std::vector<SkippedFile> Loader::skipped_files() const { return state_->feed.skipped_files(); }

std::string Loader::describe_cache() const { return state_->feed.store().describe(); }

CacheUse Loader::cache_use() const { return state_->feed.store().use(); }

LoaderTimes Loader::times() const {
  LoaderTimes times = state_->feed.times();
  times.uploading = state_->assembler->upload_seconds;
  return times;
}

bool Loader::pinned() const { return state_->assembler->pinned; }

uint64_t Loader::release_memory() { return state_->feed.store().release_memory(); }

uint64_t Loader::release_gpu_memory() { return state_->assembler->shrink_cache(); }

std::function<at::Tensor(const at::Tensor&)> Loader::leave_large_images_as_bytes() {
  state_->leaves_bytes = true;
  return std::bind_front(&State::inputs_of, state_.get());
}

at::Tensor normalize_images(const at::Tensor& images, const std::vector<double>& mean,
                            const std::vector<double>& std, at::ScalarType dtype) {
  if (images.dim() != 4 || images.scalar_type() != at::kByte || images.size(3) < 1 ||
      images.size(3) > kMaxChannels || mean.empty() || std.empty()) {
    throw Error("normalize_images takes uint8 images of N x H x W x 1 to 16, a mean and a std");
  }
  const PixelScaling normalization = make_normalization(mean, std);
  at::Tensor inputs = detail::normalize_with_kernel(images, normalization, dtype);
  return inputs.defined() ? inputs : as_inputs(normalize(images, normalization), dtype);
}

}  // namespace ferry
