// Between tensors and the pointers and sizes that kernels take.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <c10/cuda/CUDAStream.h>

#include <cstdint>

#include <ferry/kernels/layers.h>
#include <ferry/kernels/tokens.h>
#include <ferry/ops/fused.h>

namespace ferry::fast_path {

// The kernels count elements in an int.
constexpr int64_t most_elements = INT32_MAX;

inline cudaStream_t current_stream() { return c10::cuda::getCurrentCUDAStream(); }

inline bool is_half(at::ScalarType type) { return type == at::kHalf || type == at::kBFloat16; }

inline kernels::Dtype dtype_of(at::ScalarType type) {
  if (type == at::kFloat) return kernels::Dtype::f32;
  return type == at::kHalf ? kernels::Dtype::f16 : kernels::Dtype::bf16;
}

inline bool is_batch(const at::Tensor& tensor) {
  return tensor.dim() == 4 && tensor.numel() > 0 && tensor.numel() < most_elements;
}

// Whether the kernels can read it as packs of 8 channels.
inline bool is_packed_batch(const at::Tensor& tensor) {
  return is_batch(tensor) && is_half(tensor.scalar_type()) && tensor.size(1) % 8 == 0;
}

inline bool is_float_on(const at::Tensor& tensor, at::Device device) {
  return tensor.defined() && tensor.scalar_type() == at::kFloat && tensor.device() == device;
}

inline bool is_like(const at::Tensor& one, const at::Tensor& other) {
  return one.sizes() == other.sizes() && one.dtype() == other.dtype() &&
         one.device() == other.device();
}

inline bool covers(const Normalization& norm, int64_t channels, at::Device device) {
  const auto fits = [&](const at::Tensor& values) {
    return is_float_on(values, device) && values.numel() == channels && values.is_contiguous();
  };
  const at::Tensor& count = norm.batches_tracked;
  return fits(norm.weight) && fits(norm.bias) && fits(norm.running_mean) &&
         fits(norm.running_var) &&
         (!count.defined() || (count.scalar_type() == at::kLong && count.device() == device));
}

template <class T = void>
T* pointer(const at::Tensor& tensor) {
  return tensor.defined() ? static_cast<T*>(tensor.data_ptr()) : nullptr;
}

inline kernels::NormState state_of(const Normalization& norm) {
  return {pointer<float>(norm.weight),
          pointer<float>(norm.bias),
          pointer<float>(norm.running_mean),
          pointer<float>(norm.running_var),
          pointer<int64_t>(norm.batches_tracked),
          static_cast<float>(norm.momentum),
          static_cast<float>(norm.eps)};
}

inline bool is_aligned(const at::Tensor& tensor) {
  return reinterpret_cast<uintptr_t>(tensor.data_ptr()) % 16 == 0;
}

// Returns whether the kernels can read its last dimension as packs of 8 channels.
inline bool is_packed_rows(const at::Tensor& tensor) {
  return tensor.dim() >= 2 && tensor.numel() > 0 && tensor.numel() < most_elements &&
         is_half(tensor.scalar_type()) && tensor.size(-1) % 8 == 0;
}

// Returns whether it has one float for each channel of the rows.
inline bool is_channel_vector(const at::Tensor& values, const at::Tensor& rows) {
  return is_float_on(values, rows.device()) && values.dim() == 1 &&
         values.size(0) == rows.size(-1) && values.is_contiguous() && is_aligned(values);
}

inline kernels::Rows rows_of(const at::Tensor& tensor) {
  return {dtype_of(tensor.scalar_type()), static_cast<int>(tensor.numel() / tensor.size(-1)),
          static_cast<int>(tensor.size(-1))};
}

// Returns it contiguous and aligned, and copies it only if it is not.
inline at::Tensor dense_rows(const at::Tensor& tensor) {
  if (!tensor.defined()) return tensor;
  return is_aligned(tensor) ? tensor.contiguous() : tensor.clone(at::MemoryFormat::Contiguous);
}

// Returns it channels-last and aligned, and copies it only if it is not.
inline at::Tensor dense(const at::Tensor& tensor) {
  if (!tensor.defined()) return tensor;
  return is_aligned(tensor) ? tensor.contiguous(at::MemoryFormat::ChannelsLast)
                            : tensor.clone(at::MemoryFormat::ChannelsLast);
}

inline kernels::Extent extent_of(const at::Tensor& batch) {
  const auto size = [&](int dimension) { return static_cast<int>(batch.size(dimension)); };
  return {dtype_of(batch.scalar_type()), size(0), size(2), size(3), size(1)};
}

inline at::Tensor new_batch(const kernels::Extent& extent, const at::Tensor& like) {
  return at::empty({extent.images, extent.channels, extent.height, extent.width}, like.options(),
                   at::MemoryFormat::ChannelsLast);
}

inline at::Tensor new_floats(at::IntArrayRef sizes, const at::Tensor& beside) {
  return at::empty(sizes, beside.options().dtype(at::kFloat));
}

// Returns a seed for a kernel's dropout from libtorch's generator, or nothing if none is needed.
inline at::Tensor new_seed(double dropout, const at::Tensor& beside) {
  return dropout > 0 ? at::empty({1}, beside.options().dtype(at::kLong)).random_() : at::Tensor();
}

inline at::Tensor new_bytes(size_t count, const at::Tensor& beside) {
  return at::empty({static_cast<int64_t>(count)}, beside.options().dtype(at::kByte));
}

}  // namespace ferry::fast_path
