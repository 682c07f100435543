// The sweeps of squeeze-and-excitation.
#include <ferry/kernels/cuda/packs.cuh>

namespace ferry::kernels {
namespace {

// A block sums one tile of one image; `tiling` covers a single image.
template <class Type, bool Product, int Threads>
__global__ void __launch_bounds__(Threads)
    sum_pixels_kernel(Tiling tiling, const void* input, const void* other, float factor,
                      float* result) {
  __shared__ float shares[pack_size][Threads + 1];
  const int tile = blockIdx.x % tiling.tiles, image = blockIdx.x / tiling.tiles;
  const Seat seat(tiling, tile);
  const int start = image * tiling.rows * tiling.packs;
  const auto read = [&](int index) {
    return TwoPacks{load(input, start + index), Product ? load_last(other, start + index) : Pack{}};
  };
  Floats sum = {};
  constexpr int unroll = Product ? 4 : 8;
  for (int first = seat.row; seat.taken && first < tiling.rows; first += tiling.depth * unroll) {
    for_rows<unroll>(tiling, first, seat.pack, read, [&](int, const TwoPacks& loaded) {
      const Floats values = unpack<Type>(loaded.first), weights = unpack<Type>(loaded.second);
#pragma unroll
      for (int i = 0; i < pack_size; ++i)
        sum[i] = fmaf(values[i], Product ? weights[i] : 1.0f, sum[i]);
    });
  }
#pragma unroll
  for (int i = 0; i < pack_size; ++i) shares[i][threadIdx.x] = sum[i];
  __syncthreads();

  for (int own = threadIdx.x; own < tiling.lanes * pack_size; own += Threads) {
    const int channel = tile * tiling.lanes * pack_size + own;
    if (channel >= tiling.packs * pack_size) return;
    float total = 0;
#pragma unroll 4
    for (int row = 0; row < tiling.depth; ++row) {
      total += shares[own % pack_size][row * tiling.lanes + own / pack_size];
    }
    result[image * tiling.packs * pack_size + channel] = total * factor;
  }
}

template <int Threads>
void launch_sums(const Extent& extent, const void* input, const void* other, float factor,
                 float* result, cudaStream_t stream) {
  const Tiling tiling({extent.dtype, 1, extent.height, extent.width, extent.channels}, Threads);
  with_type(extent.dtype, [&](auto type) {
    using Type = decltype(type);
    const auto kernel =
        other ? sum_pixels_kernel<Type, true, Threads> : sum_pixels_kernel<Type, false, Threads>;
    kernel<<<extent.images * tiling.tiles, Threads, 0, stream>>>(tiling, input, other, factor,
                                                                 result);
  });
}

template <class Type>
__global__ void __launch_bounds__(sweep_threads)
    gate_pixels_kernel(Tiling tiling, int image_packs, const void* input, const float* gate,
                       const float* offset, float factor, void* result) {
  const Seat seat(tiling, blockIdx.x % tiling.tiles);
  if (!seat.taken) return;
  const auto read = [&](int index) { return load_last(input, index); };
  sweep(tiling, seat, read, [&](int index, const Pack& loaded) {
    const int own = index / image_packs * tiling.packs + seat.pack;
    const Floats gates = load_floats(gate, own);
    const Floats offsets = offset ? load_floats(offset, own) : Floats{};
    Floats values = unpack<Type>(loaded);
#pragma unroll
    for (int i = 0; i < pack_size; ++i) values[i] = fmaf(values[i], gates[i], offsets[i] * factor);
    store(result, index, repack<Type>(values));
  });
}

}  // namespace

void sum_pixels(const Extent& extent, const void* input, const void* other, float factor,
                float* result, cudaStream_t stream) {
  const bool large = extent.height * extent.width > 512;
  (large ? launch_sums<512> : launch_sums<64>)(extent, input, other, factor, result, stream);
  check_launch("sum_pixels");
}

void gate_pixels(const Extent& extent, const void* input, const float* gate, const float* offset,
                 float factor, void* result, cudaStream_t stream) {
  const Tiling tiling(extent, sweep_threads);
  const int image_packs = extent.height * extent.width * tiling.packs;
  with_type(extent.dtype, [&](auto type) {
    gate_pixels_kernel<decltype(type)><<<sweep_blocks(tiling), sweep_threads, 0, stream>>>(
        tiling, image_packs, input, gate, offset, factor, result);
  });
  check_launch("gate_pixels");
}

}  // namespace ferry::kernels
