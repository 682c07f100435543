// BatchNorm and ReLU keep or reverse the order of a channel's values, so the pool can choose among
// the raw inputs, and only its winners need normalising.
#include <ferry/kernels/cuda/pool_window.cuh>

namespace ferry::kernels {
namespace {

constexpr unsigned both_halves = 0x00010001;

// The winners so far among a pack's values, and their taps. Each word holds two channels.
struct Winners {
  unsigned value[4];
  unsigned tap[4];

  template <class Type>
  __device__ void challenge(const Winners& other) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const unsigned wins = beats<Type>(other.value[i], value[i]);
      value[i] = (other.value[i] & wins) | (value[i] & ~wins);
      tap[i] = (other.tap[i] & wins) | (tap[i] & ~wins);
    }
  }
};

template <class Type>
__global__ void __launch_bounds__(sweep_threads)
    normalize_pool_kernel(NormForward job, void* winners, uint8_t* taps) {
  const Extent& extent = job.extent;
  const Window window(extent);
  if (window.image >= extent.images) return;
  // A pixel outside the image repeats its neighbour. So it never beats that one, and where it comes
  // first it takes that one's tap.
  const int top = 2 * window.row - 1, left = 2 * window.column - 1;
  Pack loaded[9];
#pragma unroll
  for (int tap = 0; tap < 9; ++tap) {
    loaded[tap] = load(job.input, window.input_index(extent, top + tap / 3, left + tap % 3));
  }
  const Affine affine = affine_of(job, window.pack);

  // Where the scale is negative, signs are flipped to find the least.
  unsigned flip[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    flip[i] =
        (affine.scale[2 * i] < 0 ? 0x8000u : 0) | (affine.scale[2 * i + 1] < 0 ? 0x80000000u : 0);
  }
  const auto flipped = [&](const Pack& pack, unsigned tap) {
    const unsigned both = tap * both_halves;
    return Winners{{pack.x ^ flip[0], pack.y ^ flip[1], pack.z ^ flip[2], pack.w ^ flip[3]},
                   {both, both, both, both}};
  };
  const auto best_of_row = [&](int row, unsigned first_tap) {
    Winners best = flipped(loaded[3 * row], first_tap + (left < 0));
    best.challenge<Type>(flipped(loaded[3 * row + 1], first_tap + 1));
    best.challenge<Type>(flipped(loaded[3 * row + 2], first_tap + 2));
    return best;
  };
  Winners best = best_of_row(0, top < 0 ? 3 : 0);
  best.challenge<Type>(best_of_row(1, 3));
  best.challenge<Type>(best_of_row(2, 6));

  const Pack winner = {best.value[0] ^ flip[0], best.value[1] ^ flip[1], best.value[2] ^ flip[2],
                       best.value[3] ^ flip[3]};
  Floats values = unpack<Type>(winner);
#pragma unroll
  for (int i = 0; i < pack_size; ++i) values[i] = relu(affine(i, values[i]));
  store(job.output, window.index, repack<Type>(values));
  if (!winners) return;
  __stcs(static_cast<Pack*>(winners) + window.index, winner);
  __stcs(reinterpret_cast<uint2*>(taps) + window.index,
         uint2{__byte_perm(best.tap[0], best.tap[1], 0x6420),
               __byte_perm(best.tap[2], best.tap[3], 0x6420)});
}

template <class Type>
__global__ void __launch_bounds__(sweep_threads)
    pooled_gradient_kernel(Extent extent, const void* input, PoolBackward pool, void* result) {
  const Window window(extent);
  if (window.image >= extent.images) return;
  Pack inputs[4];
#pragma unroll
  for (int pixel = 0; pixel < 4; ++pixel) {
    inputs[pixel] = load_last(input, window.input_index(extent, 2 * window.row + pixel / 2,
                                                        2 * window.column + pixel % 2));
  }
  PooledGradient pooled;
  pooled.fetch(pool, window);
  const InputGradient finish(pool.winners, window.pack);
#pragma unroll
  for (int pixel = 0; pixel < 4; ++pixel) {
    const int y = 2 * window.row + pixel / 2, x = 2 * window.column + pixel % 2;
    if (y >= extent.height || x >= extent.width) continue;
    store(result, window.input_index(extent, y, x),
          pooled.of_pixel<Type>(pixel, inputs[pixel], finish));
  }
}

}  // namespace

void normalize_pool(const NormForward& job, void* winners, uint8_t* taps, cudaStream_t stream) {
  with_type(job.extent.dtype, [&](auto type) {
    normalize_pool_kernel<decltype(type)>
        <<<window_blocks(job.extent), sweep_threads, 0, stream>>>(job, winners, taps);
  });
  check_launch("normalize_pool");
}

void pooled_input_gradient(const Extent& extent, const void* input, const PoolBackward& pool,
                           void* result, cudaStream_t stream) {
  with_type(extent.dtype, [&](auto type) {
    pooled_gradient_kernel<decltype(type)>
        <<<window_blocks(extent), sweep_threads, 0, stream>>>(extent, input, pool, result);
  });
  check_launch("pooled_input_gradient");
}

}  // namespace ferry::kernels
