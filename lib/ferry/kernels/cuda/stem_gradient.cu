#include <ferry/kernels/cuda/pool_window.cuh>
#include <ferry/kernels/cuda/stem_tiles.cuh>

namespace ferry::kernels {
namespace {
using namespace stem;

constexpr int gradient_height = 8;
// Each thread keeps this many float4s of sums.
constexpr int gradient_sums = stem_filters / 16 * stem_side;
constexpr int gradient_columns = gradient_sums * threads;
// A thread fetches one pack of this many squares of 2 x 2 output pixels.
constexpr int squares = gradient_height * tile_width / 4 * output_packs / threads;

// A warp sums one column of the filters' packs, over all the tiles of its block. If `Pooled`, the
// `source` is the convolution's output, and each tile's gradient is worked out in shared memory.
template <class Type, bool Pooled>
__global__ void __launch_bounds__(threads, blocks_per_multiprocessor)
    stem_gradient_kernel(Extent input, const void* images, const void* source, PoolBackward pool,
                         float4* shares) {
  using Place = Tile<gradient_height>;
  __shared__ Place::Patch patches[2];
  // A pixel's packs are permuted by its column, so that eight pixels lie in different banks.
  __shared__ Pack gradients[2][gradient_height][tile_width][output_packs];
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const int own_pack = threadIdx.x % output_packs;
  const int own_left = threadIdx.x / output_packs * 2 % tile_width;
  const auto top_of = [&](int square) { return 2 * (warp / 2 * squares + square); };
  const auto for_own_pixels = [&](const Place& tile, int buffer, const auto& visit) {
#pragma unroll
    for (int i = 0; i < 4 * squares; ++i) {
      const int y = top_of(i / 4) + i % 4 / 2, x = own_left + i % 2;
      visit(i / 4, i % 4, tile.output_index(input, y, x),
            gradients[buffer][y][x][own_pack ^ x % 8]);
    }
  };

  PooledGradient pooled[squares];
  const auto fetch = [&](const Place& tile, int buffer) {
    tile.fetch(input, images, patches[buffer]);
    for_own_pixels(tile, buffer, [&](int, int, int index, Pack& place) {
      start_copy(place, source, index < 0 ? -1 : index + own_pack);
    });
    if constexpr (Pooled) {
#pragma unroll
      for (int square = 0; square < squares; ++square) {
        pooled[square].fetch(pool, Window(output_of(input), tile.image, tile.top + top_of(square),
                                          tile.left + own_left, own_pack));
      }
    }
  };
  const auto unpool = [&](const Place& tile, int buffer) {
    if constexpr (Pooled) {
      const InputGradient finish(pool.winners, own_pack);
      for_own_pixels(tile, buffer, [&](int square, int pixel, int index, Pack& place) {
        const Pack gradient = pooled[square].of_pixel<Type>(pixel, place, finish);
        if (index >= 0) place = gradient;
      });
    }
  };
  float4 sums[gradient_sums] = {};
  for_tiles<gradient_height>(input, fetch, unpool, [&](const Place&, int buffer) {
    uint2 rows[2 * (gradient_height + halo)];
#pragma unroll
    for (int y = -halo; y < gradient_height; ++y) {
      const int newest = 2 * (y + halo);
      const uint4 two = load_transposed(patches[buffer][newest + lane / 16][lane % 16 + warp]);
      rows[newest] = {two.x, two.y};
      rows[newest + 1] = {two.z, two.w};
      if (y < 0) continue;
#pragma unroll
      for (int part = 0; part < stem_filters / 16; ++part) {
        const int x = lane / 16 * 8 + lane % 8, pack = 2 * part + lane / 8 % 2;
        const uint4 incoming = load_transposed(gradients[buffer][y][x][pack ^ x % 8]);
#pragma unroll
        for (int tap = 0; tap < stem_side; ++tap) {
          multiply_add<Type>(incoming, rows[2 * y + tap], sums[part * stem_side + tap]);
        }
      }
    }
  });
#pragma unroll
  for (int i = 0; i < gradient_sums; ++i) {
    shares[blockIdx.x * gradient_columns + i * threads + threadIdx.x] = sums[i];
  }
}

// Adds the blocks' shares in a fixed order. A block takes 16 columns, in 16 groups of rows.
constexpr int shares_side = 16;

__global__ void stem_total_kernel(const float* shares, int count, int channels, float* result) {
  __shared__ float totals[shares_side][4 * shares_side];
  const int value = blockIdx.x * 4 * shares_side + threadIdx.x;
  float total = 0;
#pragma unroll 8
  for (int row = threadIdx.y; row < count; row += shares_side) {
    total += shares[row * 4 * gradient_columns + value];
  }
  totals[threadIdx.y][threadIdx.x] = total;
  __syncthreads();
  if (threadIdx.y > 0) return;
  for (int row = 1; row < shares_side; ++row) total += totals[row][threadIdx.x];

  const int sum = value / 4 / threads, thread = value / 4 % threads;
  const int filter = sum / stem_side * 16 + value % 4 / 2 * 8 + thread % 32 / 4;
  const int slot = thread % 4 * 2 + value % 2;
  const int y = sum % stem_side, x = thread / 32 * 2 + slot / 4, channel = slot % 4;
  if (x >= stem_side || channel >= channels) return;
  result[((filter * stem_side + y) * stem_side + x) * channels + channel] = total;
}

}  // namespace

int64_t stem_gradient_scratch(const Extent& input) {
  return int64_t{4} * gradient_columns * blocks_for<gradient_height>(input);
}

void stem_weight_gradient(const Extent& input, const void* images, const void* source,
                          const PoolBackward* pool, int channels, float* scratch, float* result,
                          cudaStream_t stream) {
  const int blocks = blocks_for<gradient_height>(input);
  with_type(input.dtype, [&](auto type) {
    using Type = decltype(type);
    const auto kernel = pool ? stem_gradient_kernel<Type, true> : stem_gradient_kernel<Type, false>;
    kernel<<<blocks, threads, 0, stream>>>(input, images, source, pool ? *pool : PoolBackward{},
                                           reinterpret_cast<float4*>(scratch));
  });
  stem_total_kernel<<<gradient_columns / shares_side, dim3(4 * shares_side, shares_side), 0,
                      stream>>>(scratch, blocks, channels, result);
  check_launch("stem_weight_gradient");
}

}  // namespace ferry::kernels
