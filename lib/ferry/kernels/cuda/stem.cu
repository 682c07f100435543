// A pack of the regrouped images holds two neighbouring pixels of one source row. So in shared
// memory, output pixel (y, x) needs packs x to x + 3 of rows 2y to 2y + 6, and the tensor cores
// read their matrices straight from there. Blocks take tiles in turn, and fetch the next while they
// work.
#include <algorithm>

#include <ferry/kernels/cuda/packs.cuh>
#include <ferry/kernels/cuda/tensor_cores.cuh>
#include <ferry/kernels/stem.h>

namespace ferry::kernels {
namespace {

constexpr int stem_threads = 128;
constexpr int blocks_per_multiprocessor = 2;
constexpr int tile_width = 16;
constexpr int forward_height = 16;
constexpr int gradient_height = 8;
// A row of a regrouped filter has this many packs.
constexpr int filter_packs = 4;
// The regrouped images have this many more rows and columns than the output.
constexpr int halo = filter_packs - 1;
constexpr int output_packs = stem_filters / pack_size;
// Each thread of the weight gradient keeps this many float4s of sums.
constexpr int gradient_sums = stem_filters / 16 * stem_side;
constexpr int gradient_columns = gradient_sums * stem_threads;

template <int Height>
struct Tile {
  // The extra pack keeps the two rows of a regrouped pixel in different banks.
  using Patch = Pack[2 * (Height + halo)][tile_width + halo + 1];

  int image, top, left;

  __host__ __device__ static int count(const Extent& input) {
    return input.images * divide_up(input.height - halo, Height) *
           divide_up(input.width - halo, tile_width);
  }

  __device__ Tile(const Extent& input, int index) {
    const int across = divide_up(input.width - halo, tile_width);
    const int down = divide_up(input.height - halo, Height);
    image = index / across / down;
    top = index / across % down * Height;
    left = index % across * tile_width;
  }

  // Returns the index of the first pack of an output pixel, or -1 outside the output.
  __device__ int output_index(const Extent& input, int y, int x) const {
    const int height = input.height - halo, width = input.width - halo;
    if (top + y >= height || left + x >= width) return -1;
    return ((image * height + top + y) * width + left + x) * output_packs;
  }

  __device__ void fetch(const Extent& input, const void* images, Patch& patch) const {
    constexpr int line = 2 * (tile_width + halo);
    for (int i = threadIdx.x; i < (Height + halo) * line; i += stem_threads) {
      const int y = i / line, x = i % line / 2, row = i % 2;
      const bool inside = top + y < input.height && left + x < input.width;
      const int pixel = (image * input.height + top + y) * input.width + left + x;
      start_copy(patch[2 * y + row][x], images, inside ? 2 * pixel + row : -1);
    }
  }
};

// Calls `fetch` and later `use` with each of this block's tiles, and the buffer (0 or 1) for it.
template <int Height, class Fetch, class Use>
__device__ void for_tiles(const Extent& input, const Fetch& fetch, const Use& use) {
  const int count = Tile<Height>::count(input);
  Tile<Height> next(input, blockIdx.x);
  fetch(next, 0);
  for (int index = blockIdx.x, buffer = 0; index < count; buffer ^= 1) {
    const Tile<Height> tile = next;
    finish_copies();
    __syncthreads();
    index += gridDim.x;
    next = Tile<Height>(input, index);
    if (index < count) fetch(next, buffer ^ 1);
    use(tile, buffer);
  }
}

// A warp keeps half of the filters in registers, and works on two rows of pixels at a time.
template <class Type>
__global__ void __launch_bounds__(stem_threads, blocks_per_multiprocessor)
    stem_forward_kernel(Extent input, const void* images, const unsigned* weight, void* output) {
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
  for_tiles<forward_height>(input, fetch, [&](const Place& tile, int buffer) {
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
          if (index >= 0) store(output, index + 4 * half + member, repack<Type>(results[right]));
        }
      }
    }
  });
}

// A warp sums one column of the filters' packs, over all the tiles of its block.
template <class Type>
__global__ void __launch_bounds__(stem_threads, 3)
    stem_gradient_kernel(Extent input, const void* images, const void* gradient, float4* shares) {
  using Place = Tile<gradient_height>;
  __shared__ Place::Patch patches[2];
  // A pixel's packs are permuted by its column, so that eight pixels lie in different banks.
  __shared__ Pack gradients[2][gradient_height][tile_width][output_packs];
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;

  const auto fetch = [&](const Place& tile, int buffer) {
    tile.fetch(input, images, patches[buffer]);
    const int x = threadIdx.x / output_packs, pack = threadIdx.x % output_packs;
#pragma unroll
    for (int y = 0; y < gradient_height; ++y) {
      const int index = tile.output_index(input, y, x);
      start_copy(gradients[buffer][y][x][pack ^ x % 8], gradient, index < 0 ? -1 : index + pack);
    }
  };
  float4 sums[gradient_sums] = {};
  for_tiles<gradient_height>(input, fetch, [&](const Place&, int buffer) {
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
    shares[blockIdx.x * gradient_columns + i * stem_threads + threadIdx.x] = sums[i];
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

  const int sum = value / 4 / stem_threads, thread = value / 4 % stem_threads;
  const int filter = sum / stem_side * 16 + value % 4 / 2 * 8 + thread % 32 / 4;
  const int slot = thread % 4 * 2 + value % 2;
  const int y = sum % stem_side, x = thread / 32 * 2 + slot / 4, channel = slot % 4;
  if (x >= stem_side || channel >= channels) return;
  result[((filter * stem_side + y) * stem_side + x) * channels + channel] = total;
}

template <int Height>
int stem_blocks(const Extent& input) {
  return std::min(Tile<Height>::count(input), blocks_per_multiprocessor * multiprocessor_count());
}

}  // namespace

bool has_stem_kernels() { return has_sm80_code(stem_total_kernel); }

void stem_forward(const Extent& input, const void* images, const void* weight, void* output,
                  cudaStream_t stream) {
  const int blocks = stem_blocks<forward_height>(input);
  with_type(input.dtype, [&](auto type) {
    stem_forward_kernel<decltype(type)><<<blocks, stem_threads, 0, stream>>>(
        input, images, static_cast<const unsigned*>(weight), output);
  });
  check_launch("stem_forward");
}

int64_t stem_scratch(const Extent& input) {
  return int64_t{4} * gradient_columns * stem_blocks<gradient_height>(input);
}

void stem_weight_gradient(const Extent& input, const void* images, const void* gradient,
                          int channels, float* scratch, float* result, cudaStream_t stream) {
  const int blocks = stem_blocks<gradient_height>(input);
  with_type(input.dtype, [&](auto type) {
    stem_gradient_kernel<decltype(type)><<<blocks, stem_threads, 0, stream>>>(
        input, images, gradient, reinterpret_cast<float4*>(scratch));
  });
  stem_total_kernel<<<gradient_columns / shares_side, dim3(4 * shares_side, shares_side), 0,
                      stream>>>(scratch, blocks, channels, result);
  check_launch("stem_weight_gradient");
}

}  // namespace ferry::kernels
