// Two sums a channel over a whole batch, in one launch and in a fixed order. The grid is tiles by
// slices. Each block leaves its share in scratch, and the last of a tile to finish adds them up.
#pragma once

#include <algorithm>
#include <atomic>

#include <ferry/kernels/cuda/early_launch.cuh>
#include <ferry/kernels/cuda/packs.cuh>

namespace ferry::kernels {

constexpr int sum_threads = 512;

// Counters of finished blocks, which wrap back to zero. Launches take them in rotation, so that
// those on different streams do not meet.
constexpr int ticket_count = 1 << 16;
static __device__ unsigned tickets[ticket_count];

struct SumGrid {
  Tiling tiling;
  int slices;
  float* scratch;
  unsigned first_ticket;

  dim3 blocks() const { return dim3(tiling.tiles, slices); }
};

inline int most_slices(const Tiling& tiling) {
  return std::max(1, multiprocessor_count() / tiling.tiles);
}

inline SumGrid make_sum_grid(const Extent& extent, int unroll, float* scratch) {
  static std::atomic<unsigned> next_ticket{0};
  const Tiling tiling(extent, sum_threads);
  const int slices = std::min(most_slices(tiling), divide_up(tiling.rows, tiling.depth * unroll));
  return {tiling, slices, scratch, next_ticket.fetch_add(tiling.tiles)};
}

// Visits a thread's rows from the last to the first: the kernel before wrote the last most
// recently, and the kernel after starts on the first, so both ends are found in the cache.
template <int Unroll, class Read, class Use>
__device__ void for_slice(const Tiling& tiling, const Seat& seat, const Read& read,
                          const Use& use) {
  const int chunk_rows = tiling.depth * Unroll;
  const int slices = gridDim.y;
  for (int chunk = divide_up(tiling.rows, chunk_rows) - 1 - static_cast<int>(blockIdx.y);
       chunk >= 0; chunk -= slices) {
    for_rows<Unroll>(tiling, chunk * chunk_rows + seat.row, seat.pack, read, use);
  }
}

// The channel whose totals this thread may receive, or -1. A row of sums holds four groups of
// `lanes` float4s: the low and high halves of the first sum's packs, then of the second's.
__device__ inline int total_channel(const Tiling& tiling) {
  const int quad = threadIdx.x / 4;
  const int pack = blockIdx.x * tiling.lanes + quad % tiling.lanes;
  if (quad >= 2 * tiling.lanes || pack >= tiling.packs) return -1;
  return pack * pack_size + quad / tiling.lanes * 4 + threadIdx.x % 4;
}

// Adds up `count` rows of sums. The result is valid in the first `8 * lanes` threads.
template <class Read>
__device__ float2 add_rows(int lanes, int count, float4* staging, const Read& read) {
  const int width = 4 * lanes;
  const int groups = sum_threads / width;
  const int group = threadIdx.x / width;
  if (group < groups) {
    float4 sum = {0, 0, 0, 0};
#pragma unroll 4
    for (int row = group; row < count; row += groups) {
      const float4 value = read(row * width + threadIdx.x % width);
      sum = {sum.x + value.x, sum.y + value.y, sum.z + value.z, sum.w + value.w};
    }
    staging[threadIdx.x] = sum;
  }
  __syncthreads();
  float2 totals = {0, 0};
  if (threadIdx.x < 2 * width) {
    const float* column = reinterpret_cast<const float*>(staging) + threadIdx.x;
#pragma unroll 4
    for (int row = 0; row < groups; ++row) {
      totals.x += column[row * 4 * width];
      totals.y += column[row * 4 * width + 2 * width];
    }
  }
  return totals;
}

// Every thread of the grid calls this with its own sums. It returns true in one block a tile,
// where `totals` then belongs to total_channel().
__device__ inline bool add_over_batch(const SumGrid& grid, const Seat& seat, const Floats& first,
                                      const Floats& second, float2& totals) {
  __shared__ float4 own[4 * sum_threads];
  __shared__ float4 staging[sum_threads];
  __shared__ bool is_last;
  allow_next_launch();
  const int lanes = grid.tiling.lanes;
  if (seat.row < grid.tiling.depth) {
    float4* row = own + seat.row * 4 * lanes + seat.lane;
    row[0] = {first[0], first[1], first[2], first[3]};
    row[lanes] = {first[4], first[5], first[6], first[7]};
    row[2 * lanes] = {second[0], second[1], second[2], second[3]};
    row[3 * lanes] = {second[4], second[5], second[6], second[7]};
  }
  __syncthreads();
  totals = add_rows(lanes, grid.tiling.depth, staging, [&](int index) { return own[index]; });
  if (grid.slices == 1) return true;

  const int channels = lanes * pack_size;
  float* shares = grid.scratch + blockIdx.x * grid.slices * 2 * channels;
  if (threadIdx.x < channels) {
    shares[blockIdx.y * 2 * channels + threadIdx.x] = totals.x;
    shares[blockIdx.y * 2 * channels + channels + threadIdx.x] = totals.y;
  }
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    unsigned* ticket = tickets + (grid.first_ticket + blockIdx.x) % ticket_count;
    is_last = atomicInc(ticket, grid.slices - 1) == grid.slices - 1;
    __threadfence();
  }
  __syncthreads();
  if (!is_last) return false;
  totals = add_rows(lanes, grid.slices, staging, [&](int index) {
    return __ldcg(reinterpret_cast<const float4*>(shares) + index);
  });
  return true;
}

}  // namespace ferry::kernels
