// The small kernels around cuDNN's convolutions.
#include <ferry/kernels/cuda/packs.cuh>

namespace ferry::kernels {
namespace {

// A pack of the result holds `Block` neighbouring pixels of one source row.
template <int Block>
__global__ void regroup_kernel(Regrouping plan, const uint16_t* source, void* result) {
  constexpr int slots = pack_size / Block;
  const Extent& from = plan.source;
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  const int pixel = index / Block;
  const int image = pixel / plan.width / plan.height;
  if (image >= from.images) return;
  const int y = pixel / plan.width % plan.height * Block + index % Block - plan.padding;
  const int left = pixel % plan.width * Block - plan.padding;
  unsigned words[4] = {};
#pragma unroll
  for (int i = 0; i < pack_size; ++i) {
    const int x = left + i / slots, channel = i % slots;
    if (y < 0 || y >= from.height || x < 0 || x >= from.width || channel >= from.channels) continue;
    const unsigned bits =
        __ldg(source + ((image * from.height + y) * from.width + x) * from.channels + channel);
    words[i / 2] |= bits << 16 * (i % 2);
  }
  store(result, index, {words[0], words[1], words[2], words[3]});
}

template <class Type>
__global__ void ungroup_kernel(Regrouping plan, const void* grouped, float* result) {
  const Extent& to = plan.source;
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  const int pixel = index / to.channels;
  const int image = pixel / to.width / to.height;
  if (image >= to.images) return;
  const int y = pixel / to.width % to.height + plan.padding, x = pixel % to.width + plan.padding;
  const int block = plan.block;
  const int pack = ((image * plan.height + y / block) * plan.width + x / block) * block + y % block;
  const int slot = x % block * (pack_size / block) + index % to.channels;
  result[index] =
      float(static_cast<const typename Type::Scalar*>(grouped)[pack * pack_size + slot]);
}

template <class Type>
__global__ void widen_kernel(const void* source, int packs, float4* result) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= packs) return;
  const Floats values = unpack<Type>(load_last(source, index));
  result[2 * index] = {values[0], values[1], values[2], values[3]};
  result[2 * index + 1] = {values[4], values[5], values[6], values[7]};
}

__global__ void hold_kernel(long long cycles) {
  const long long start = clock64();
  while (clock64() - start < cycles) {
  }
}

}  // namespace

void regroup(const Regrouping& plan, const void* source, void* result, cudaStream_t stream) {
  const int packs = plan.source.images * plan.height * plan.width * plan.block;
  const auto kernel = plan.block == 2 ? regroup_kernel<2> : regroup_kernel<1>;
  kernel<<<divide_up(packs, sweep_threads), sweep_threads, 0, stream>>>(
      plan, static_cast<const uint16_t*>(source), result);
  check_launch("regroup");
}

void ungroup(const Regrouping& plan, const void* grouped, float* result, cudaStream_t stream) {
  const int blocks = divide_up(plan.source.rows() * plan.source.channels, sweep_threads);
  with_type(plan.source.dtype, [&](auto type) {
    ungroup_kernel<decltype(type)><<<blocks, sweep_threads, 0, stream>>>(plan, grouped, result);
  });
  check_launch("ungroup");
}

void widen(Dtype dtype, const void* source, int64_t count, float* result, cudaStream_t stream) {
  const int packs = count / pack_size;
  with_type(dtype, [&](auto type) {
    widen_kernel<decltype(type)><<<divide_up(packs, sweep_threads), sweep_threads, 0, stream>>>(
        source, packs, reinterpret_cast<float4*>(result));
  });
  check_launch("widen");
}

void hold_stream(int microseconds, cudaStream_t stream) {
  constexpr long long cycles_per_microsecond = 2000;  // Near enough on any card.
  hold_kernel<<<1, 1, 0, stream>>>(microseconds * cycles_per_microsecond);
  check_launch("hold_stream");
}

}  // namespace ferry::kernels
