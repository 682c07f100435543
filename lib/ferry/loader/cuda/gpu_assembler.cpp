#include <ATen/ops/empty.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>

#include <mutex>

#include <ferry/loader/assembler.h>
#include <ferry/loader/device/cuda/gpu_pipeline.h>
#include <ferry/tensor/gpu.h>
#include <ferry/tensor/gpu_reclaim.h>

namespace ferry::detail {
namespace {

// Returns the nearest type that the kernels write.
at::ScalarType written_type(at::ScalarType dtype) {
  return dtype == at::kHalf || dtype == at::kBFloat16 ? dtype : at::kFloat;
}

FloatType float_type_of(at::ScalarType dtype) {
  if (dtype == at::kHalf) return FloatType::float16;
  return dtype == at::kBFloat16 ? FloatType::bfloat16 : FloatType::float32;
}

// Each buffer is a tensor of bytes.
class TorchAllocator : public GpuAllocator {
 public:
  explicit TorchAllocator(at::Device device) : device_(device) {}

  static const at::Tensor& tensor_of(const GpuBuffer& buffer) {
    return std::get_deleter<Owner>(buffer)->bytes;
  }

  GpuBuffer allocate(size_t bytes) override {
    const at::Tensor tensor =
        at::empty({static_cast<int64_t>(bytes)}, at::TensorOptions(at::kByte).device(device_));
    return {tensor.data_ptr<uint8_t>(), Owner{tensor}};
  }

  GpuBuffer try_allocate(size_t bytes) override {
    try {
      return allocate(bytes);
    } catch (const c10::OutOfMemoryError&) {
      return nullptr;
    }
  }

  uint64_t memory_left() const override { return gpu_memory_left(device_); }
  uint64_t model_bytes() const override { return gpu_memory_peak(device_); }
  void trim() override { release_gpu_cache(); }

 private:
  struct Owner {
    at::Tensor bytes;
    void operator()(uint8_t* /*data*/) { bytes.reset(); }
  };

  at::Device device_;
};

// libtorch keeps freed memory for the stream that used it. So a loader takes over the stream of one
// that has ended, or a sweep's memory would grow with each trial.
class LoaderStream {
 public:
  explicit LoaderStream(c10::DeviceIndex device) : stream_(take(device)) {}
  ~LoaderStream() {
    const std::lock_guard lock(idle().mutex);
    idle().streams.push_back(stream_);
  }
  LoaderStream(const LoaderStream&) = delete;
  LoaderStream& operator=(const LoaderStream&) = delete;

  c10::cuda::CUDAStream get() const { return stream_; }

 private:
  struct Idle {
    std::mutex mutex;
    std::vector<c10::cuda::CUDAStream> streams;
  };

  // It is never destroyed, since a user's global loader may end later.
  static Idle& idle() {
    static Idle& all = *new Idle;
    return all;
  }

  static c10::cuda::CUDAStream take(c10::DeviceIndex device) {
    const std::lock_guard lock(idle().mutex);
    std::vector<c10::cuda::CUDAStream>& streams = idle().streams;
    const auto suits = [device](c10::cuda::CUDAStream stream) {
      return stream.device_index() == device && stream != c10::cuda::getCurrentCUDAStream(device);
    };
    // Of high priority, so that its short kernels do not queue behind a whole step.
    while (std::ranges::none_of(streams, suits))
      streams.push_back(c10::cuda::getStreamFromPool(true, device));
    const auto found = std::ranges::find_if(streams, suits);
    const c10::cuda::CUDAStream stream = *found;
    streams.erase(found);
    return stream;
  }

  c10::cuda::CUDAStream stream_;
};

class GpuAssembler : public Assembler {
 public:
  GpuAssembler(Feed& feed, at::Device device, at::ScalarType dtype)
      : feed_(feed), device_(device), dtype_(dtype), allocator_(device) {}

  Batch submit(HostBatch& host) override {
    begin();
    const c10::cuda::CUDAStreamGuard on_side_stream(stream_->get());
    const GpuBatch made = pipeline_->submit(host);
    Batch batch = unpack(host, TorchAllocator::tensor_of(made.head), feed_.options(), dtype_);
    const auto [width, height] = host.extent;
    if (made.inputs) {
      const at::Tensor values = TorchAllocator::tensor_of(made.inputs).view(written_type(dtype_));
      batch.inputs = values.view({host.size, height, width, -1}).permute({0, 3, 1, 2}).to(dtype_);
    }
    if (made.masks) {
      batch.targets =
          TorchAllocator::tensor_of(made.masks).view(at::kLong).view({-1, height, width});
    }
    if (!made.inputs || written_type(dtype_) != dtype_) pipeline_->extend_batch();
    return batch;
  }

  void hand_over(const Batch& batch) override {
    const c10::cuda::CUDAGuard on_device(device_);
    const auto stream = c10::cuda::getCurrentCUDAStream();
    // The targets share their memory with the mixed ones.
    for (const at::Tensor* tensor : {&batch.inputs, &batch.targets}) {
      c10::cuda::CUDACachingAllocator::recordStream(tensor->storage().data_ptr(), stream);
    }
    pipeline_->hand_over(stream);
    upload_seconds = pipeline_->upload_seconds();
  }

  void drain() override {
    if (pipeline_) pipeline_->drain();
  }

  void open_cache() override {
    begin();
    pipeline_->open_cache();
    reclaimable_.emplace([this] { return shrink_cache(); });
  }

  uint64_t shrink_cache() override { return pipeline_ ? pipeline_->shrink_cache() : 0; }

 private:
  void begin() {
    if (pipeline_) return;
    const c10::cuda::CUDAGuard on_device(device_);
    stream_.emplace(device_.index());
    pipeline_.emplace(feed_, allocator_, device_.index(), stream_->get(), float_type_of(dtype_));
    pinned = pipeline_->is_pinned();
  }

  Feed& feed_;
  const at::Device device_;
  const at::ScalarType dtype_;
  TorchAllocator allocator_;
  std::optional<LoaderStream> stream_;
  std::optional<GpuPipeline> pipeline_;
  std::optional<Reclaimable> reclaimable_;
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
      at::empty({shape[0], shape[3], shape[1], shape[2]},
                images.options().dtype(written_type(dtype)), at::MemoryFormat::ChannelsLast);
  launch_finish({.images = images.const_data_ptr<uint8_t>(),
                 .count = static_cast<int>(shape[0]),
                 .pixels_each = shape[1] * shape[2],
                 .width = static_cast<int>(shape[2]),
                 .normalization = normalization},
                {inputs.data_ptr(), float_type_of(dtype), static_cast<int>(shape[3]),
                 c10::cuda::getCurrentCUDAStream()});
  return inputs.to(dtype);
}

}  // namespace ferry::detail
