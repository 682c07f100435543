#include <ferry/loader/device/cuda/gpu_pipeline.h>

#include "native/gpu_delivery.h"
#include "native/nvcc/gpu_pool.h"

namespace ferry::python {
namespace {

using detail::check_cuda;
using detail::FloatType;
using Stream = std::shared_ptr<CUstream_st>;

// It has a high priority, so that its short kernels do not queue behind a whole step.
Stream make_side_stream(int device) {
  check_cuda(cudaSetDevice(device));
  int lowest = 0;
  int highest = 0;
  check_cuda(cudaDeviceGetStreamPriorityRange(&lowest, &highest));
  cudaStream_t stream = nullptr;
  check_cuda(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, highest));
  return {stream, cudaStreamDestroy};
}

FloatType float_type_of(Element element) {
  if (element == Element::float16) return FloatType::float16;
  return element == Element::bfloat16 ? FloatType::bfloat16 : FloatType::float32;
}

class PipelineDelivery : public GpuDelivery {
 public:
  PipelineDelivery(Feed& feed, int device, Element element)
      : device_(device),
        element_(element),
        stream_(make_side_stream(device)),
        pool_(device),
        pipeline_(feed, pool_, device, stream_.get(), float_type_of(element)) {}

  Arrays submit(HostBatch& batch) override {
    latest_ = on_device().submit(batch);
    Arrays arrays = targets_in(latest_.head, batch, device_);
    arrays["inputs"] = {latest_.inputs, shape_of_inputs(batch), element_, device_};
    if (latest_.masks)
      arrays["targets"] = {latest_.masks, shape_of_masks(batch), Element::int64, device_};
    return arrays;
  }

  void hand_over(std::optional<uintptr_t> stream) override {
    const detail::GpuBatch batch = std::exchange(latest_, {});
    if (!stream) return on_device().drain();
    // NOLINTNEXTLINE(performance-no-int-to-ptr): Python knows a stream only as a number.
    auto* const user = reinterpret_cast<cudaStream_t>(*stream);
    for (const auto* buffer : {&batch.head, &batch.inputs, &batch.masks})
      GpuPool::lend(*buffer, user);
    on_device().hand_over(user);
  }

  void drain() override { on_device().drain(); }
  void open_cache() override { on_device().open_cache(); }
  uint64_t shrink_cache() override { return on_device().shrink_cache(); }

 private:
  detail::GpuPipeline& on_device() {
    check_cuda(cudaSetDevice(device_));
    return pipeline_;
  }

  const int device_;
  const Element element_;
  const Stream stream_;
  GpuPool pool_;
  detail::GpuPipeline pipeline_;
  detail::GpuBatch latest_;
};

}  // namespace

std::optional<std::string> why_no_gpu_delivery() {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    cudaGetLastError();
    return cudaGetErrorString(status);
  }
  for (int device = 0; device < count; ++device) {
    int major = 0;
    int minor = 0;
    cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device);
    cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device);
    if (CUDART_VERSION >= 13'000 && 10 * major + minor < 75)
      return "a GPU is older than the RTX 20 series";
  }
  return std::nullopt;
}

std::unique_ptr<GpuDelivery> make_gpu_delivery(Feed& feed, int device, Element element) {
  return std::make_unique<PipelineDelivery>(feed, device, element);
}

}  // namespace ferry::python
