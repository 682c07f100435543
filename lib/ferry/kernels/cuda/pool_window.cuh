// What the pools of stride 2 share.
#pragma once

#include <ferry/kernels/cuda/packs.cuh>

namespace ferry::kernels {

// One thread works on a pack of one output pixel.
struct Window {
  int packs, pooled_height, pooled_width;
  int index, pack, column, row, image;

  __device__ explicit Window(const Extent& input)
      : packs(input.channels / pack_size),
        pooled_height(divide_up(input.height, 2)),
        pooled_width(divide_up(input.width, 2)),
        index(blockIdx.x * blockDim.x + threadIdx.x),
        pack(index % packs),
        column(index / packs % pooled_width),
        row(index / packs / pooled_width % pooled_height),
        image(index / packs / pooled_width / pooled_height) {}

  // The window whose centre is the input's pixel (y, x), or else the nearest one.
  __device__ Window(const Extent& input, int image, int y, int x, int pack)
      : packs(input.channels / pack_size),
        pooled_height(divide_up(input.height, 2)),
        pooled_width(divide_up(input.width, 2)),
        pack(pack),
        column(min(x / 2, pooled_width - 1)),
        row(min(y / 2, pooled_height - 1)),
        image(image) {
    index = ((image * pooled_height + row) * pooled_width + column) * packs + pack;
  }

  // Of the nearest pixel inside the image.
  __device__ int input_index(const Extent& input, int y, int x) const {
    y = min(max(y, 0), input.height - 1);
    x = min(max(x, 0), input.width - 1);
    return ((image * input.height + y) * input.width + x) * packs + pack;
  }
};

// Zeroes the values whose byte in `chosen` is not `tap`.
__device__ inline Pack keep_winners(const Pack& values, const uint2& chosen, unsigned tap) {
  const auto mask = [&](unsigned bytes, unsigned selector) {
    // Only a byte that equals the tap keeps its top bit, which prmt then spreads over 16 bits.
    unsigned bits = 0x80808080u - (bytes ^ tap * 0x01010101u);
    asm("prmt.b32 %0, %0, 0, %1;" : "+r"(bits) : "r"(selector));
    return bits;
  };
  return {values.x & mask(chosen.x, 0x9988), values.y & mask(chosen.x, 0xBBAA),
          values.z & mask(chosen.y, 0x9988), values.w & mask(chosen.y, 0xBBAA)};
}

template <class Type>
__device__ Pack add_packs(const Pack& first, const Pack& second) {
  const auto add = [](unsigned one, unsigned other) {
#if __CUDA_ARCH__ >= 800
    using Pair = typename Type::Pair;
    return same_bits<unsigned>(__hadd2(same_bits<Pair>(one), same_bits<Pair>(other)));
#else
    const float2 a = Type::widen(one), b = Type::widen(other);
    return Type::narrow(a.x + b.x, a.y + b.y);
#endif
  };
  return {add(first.x, second.x), add(first.y, second.y), add(first.z, second.z),
          add(first.w, second.w)};
}

// The way back through normalize_pool, for the 2 x 2 input pixels at the lower right of a window.
// They lie in that window and in the three to its right and below.
struct PooledGradient {
  Pack gradients[4];
  uint2 chosen[4];

  __device__ void fetch(const PoolBackward& pool, const Window& window) {
#pragma unroll
    for (int corner = 0; corner < 4; ++corner) {
      const int down = corner / 2, right = corner % 2;
      const int index = window.index + (down * window.pooled_width + right) * window.packs;
      gradients[corner] = {};
      chosen[corner] = {};
      if (window.row + down < window.pooled_height && window.column + right < window.pooled_width) {
        gradients[corner] = load(pool.winners.inner_gradient, index);
        chosen[corner] = __ldg(reinterpret_cast<const uint2*>(pool.taps) + index);
      }
    }
  }

  template <class Type>
  __device__ Pack of_pixel(int pixel, const Pack& input, const InputGradient& finish) const {
    Pack total = {};
#pragma unroll
    for (int corner = 0; corner < 4; ++corner) {
      const int tap_row = pixel / 2 + 1 - 2 * (corner / 2);
      const int tap_column = pixel % 2 + 1 - 2 * (corner % 2);
      if (tap_row < 0 || tap_column < 0) continue;
      const Pack won = keep_winners(gradients[corner], chosen[corner], 3 * tap_row + tap_column);
      total = corner == 0 ? won : add_packs<Type>(total, won);
    }
    Floats sum = unpack<Type>(total);
    const Floats values = unpack<Type>(input);
#pragma unroll
    for (int i = 0; i < pack_size; ++i) sum[i] = finish(i, sum[i], values[i]);
    return repack<Type>(sum);
  }
};

inline int window_blocks(const Extent& input) {
  const int windows = input.images * divide_up(input.height, 2) * divide_up(input.width, 2);
  return divide_up(windows * (input.channels / pack_size), sweep_threads);
}

// Sets all bits of each half in which `value` is greater than `best`, or is NaN.
template <class Type>
__device__ unsigned beats(unsigned value, unsigned best) {
#if __CUDA_ARCH__ >= 800
  using Pair = typename Type::Pair;
  const Pair pair = same_bits<Pair>(value);
  return __hgt2_mask(pair, same_bits<Pair>(best)) | __hneu2_mask(pair, pair);
#else
  // Before CUDA 12.2, older cards have no comparisons of bf16 pairs, and Maxwell none of fp16.
  const float2 a = Type::widen(value), b = Type::widen(best);
  return (a.x > b.x || isnan(a.x) ? 0xFFFFu : 0) | (a.y > b.y || isnan(a.y) ? 0xFFFF0000u : 0);
#endif
}

}  // namespace ferry::kernels
