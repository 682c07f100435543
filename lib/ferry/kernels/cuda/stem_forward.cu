#include <ferry/kernels/cuda/statistics.cuh>
#include <ferry/kernels/cuda/stem_tiles.cuh>

namespace ferry::kernels {
namespace {
using namespace stem;

constexpr int forward_height = 16;
// This many of a block's warps work on each filter.
constexpr int shares_per_block = 2;

// The sums of a thread's results and of their squares. They are taken around its first result,
// which keeps the variance accurate where the mean is large.
struct Moments {
  Floats pivot = {}, sum = {}, squares = {};
  int count = 0;

  __device__ void add(const Floats& values, bool may_be_first) {
    if (may_be_first && count == 0) pivot = values;
    ++count;
#pragma unroll
    for (int i = 0; i < pack_size; ++i) {
      const float distance = values[i] - pivot[i];
      sum[i] += distance;
      squares[i] = fmaf(distance, distance, squares[i]);
    }
  }

  __device__ double2 around_zero(int index) const {
    const double centre = pivot[index];
    return {sum[index] + count * centre,
            squares[index] + centre * (2.0 * sum[index] + count * centre)};
  }
};

// Adds up the values of a warp's threads that lie a multiple of `distance` apart.
__device__ double2 add_lanes(double2 value, int distance) {
#pragma unroll
  for (; distance < 32; distance *= 2) {
    value.x += __shfl_xor_sync(~0u, value.x, distance);
    value.y += __shfl_xor_sync(~0u, value.y, distance);
  }
  return value;
}

// A warp keeps half of the filters in registers, and works on two rows of pixels at a time.
template <class Type, bool Measures>
__global__ void __launch_bounds__(threads, blocks_per_multiprocessor)
    stem_forward_kernel(Extent input, const void* images, const unsigned* weight, void* output,
                        double2* shares) {
  using Place = Tile<forward_height>;
  __shared__ Place::Patch patches[2];
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32, group = lane / 4, member = lane % 4;
  const int half = warp % 2;

  // The filters are ordered so that a thread's results for a pixel are one pack.
  unsigned filters[4][stem_side][filter_packs];
#pragma unroll
  for (int pair = 0; pair < 4; ++pair) {
    const int filter = 32 * half + pack_size * (group / 2) + 2 * pair + group % 2;
#pragma unroll
    for (int tap = 0; tap < stem_side * filter_packs; ++tap) {
      const int y = tap / filter_packs, x = tap % filter_packs;
      const int pack = ((filter * filter_packs + y / 2) * filter_packs + x) * 2 + y % 2;
      filters[pair][y][x] = __ldg(weight + 4 * pack + member);
    }
  }

  const auto fetch = [&](const Place& tile, int buffer) {
    tile.fetch(input, images, patches[buffer]);
  };
  Moments moments;
  const auto as_fetched = [](const Place&, int) {};
  for_tiles<forward_height>(input, fetch, as_fetched, [&](const Place& tile, int buffer) {
#pragma unroll
    for (int round = 0; round < forward_height / 4; ++round) {
      const int y = 4 * round + warp / 2 * 2;
      float4 sums[2][4] = {};
#pragma unroll
      for (int step = 0; step < 2 * (stem_side + 2); ++step) {
        const int row = step / 2, x = step % 2 * 2;
        const uint4 pixels = load_matrices(patches[buffer][2 * y + row][lane % 16 + lane / 16 + x]);
#pragma unroll
        for (int below = 0; below < 2; ++below) {
          const int tap = row - 2 * below;
          if (tap < 0 || tap >= stem_side) continue;
#pragma unroll
          for (int pair = 0; pair < 4; ++pair) {
            multiply_add<Type>(pixels, {filters[pair][tap][x], filters[pair][tap][x + 1]},
                               sums[below][pair]);
          }
        }
      }
#pragma unroll
      for (int below = 0; below < 2; ++below) {
        const float4* s = sums[below];
        const Floats results[2] = {
            {{s[0].x, s[0].y, s[1].x, s[1].y, s[2].x, s[2].y, s[3].x, s[3].y}},
            {{s[0].z, s[0].w, s[1].z, s[1].w, s[2].z, s[2].w, s[3].z, s[3].w}}};
#pragma unroll
        for (int right = 0; right < 2; ++right) {
          const int index = tile.output_index(input, y + below, 8 * right + group);
          if (index < 0) continue;
          const Pack result = repack<Type>(results[right]);
          store(output, index + 4 * half + member, result);
          if (Measures) moments.add(unpack<Type>(result), round + below + right == 0);
        }
      }
    }
  });
  if constexpr (Measures) {
#pragma unroll
    for (int i = 0; i < pack_size; ++i) {
      const double2 total = add_lanes(moments.around_zero(i), 4);
      const int filter = (4 * half + member) * pack_size + i;
      if (group == 0)
        shares[(filter * gridDim.x + blockIdx.x) * shares_per_block + warp / 2] = total;
    }
  }
}

// A block is one warp, and takes one filter.
__global__ void stem_statistics_kernel(const double2* shares, int count, int population,
                                       NormState state, float* table) {
  const ChannelStatistics statistics(state, blockIdx.x);
  double2 total = {0, 0};
#pragma unroll 8
  for (int row = threadIdx.x; row < count; row += 32) {
    const double2 share = shares[blockIdx.x * count + row];
    total = {total.x + share.x, total.y + share.y};
  }
  total = add_lanes(total, 1);
  if (threadIdx.x > 0) return;
  const double mean = total.x / population;
  statistics.publish(mean, total.y / population - mean * mean, population, stem_filters, table);
}

}  // namespace

bool has_stem_kernels() { return has_sm80_code(stem_statistics_kernel); }

int64_t stem_statistics_scratch(const Extent& input) {
  return sizeof(double2) / sizeof(float) * stem_filters * shares_per_block *
         blocks_for<forward_height>(input);
}

void stem_forward(const Extent& input, const void* images, const void* weight, void* output,
                  const StemStatistics* statistics, cudaStream_t stream) {
  const int blocks = blocks_for<forward_height>(input);
  auto* shares = statistics ? reinterpret_cast<double2*>(statistics->scratch) : nullptr;
  with_type(input.dtype, [&](auto type) {
    using Type = decltype(type);
    const auto kernel =
        statistics ? stem_forward_kernel<Type, true> : stem_forward_kernel<Type, false>;
    kernel<<<blocks, threads, 0, stream>>>(input, images, static_cast<const unsigned*>(weight),
                                           output, shares);
  });
  if (statistics) {
    stem_statistics_kernel<<<stem_filters, 32, 0, stream>>>(shares, blocks * shares_per_block,
                                                            output_of(input).rows(),
                                                            statistics->state, statistics->table);
  }
  check_launch("stem_forward");
}

}  // namespace ferry::kernels
