// A pack of the regrouped images holds two neighbouring pixels of one source row. So in shared
// memory, output pixel (y, x) needs packs x to x + 3 of rows 2y to 2y + 6, and the tensor cores
// read their matrices straight from there. Blocks take tiles in turn, and fetch the next while they
// work.
#pragma once

#include <algorithm>

#include <ferry/kernels/cuda/packs.cuh>
#include <ferry/kernels/cuda/tensor_cores.cuh>
#include <ferry/kernels/stem.h>

namespace ferry::kernels::stem {

constexpr int threads = 128;
constexpr int blocks_per_multiprocessor = 2;
constexpr int tile_width = 16;
// A row of a regrouped filter has this many packs.
constexpr int filter_packs = 4;
// The regrouped images have this many more rows and columns than the output.
constexpr int halo = filter_packs - 1;
constexpr int output_packs = stem_filters / pack_size;

__host__ __device__ inline Extent output_of(const Extent& input) {
  return {input.dtype, input.images, input.height - halo, input.width - halo, stem_filters};
}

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
    const unsigned across = divide_up(input.width - halo, tile_width);
    const unsigned down = divide_up(input.height - halo, Height);
    const unsigned band = index / across;
    image = band / down;
    top = (band - image * down) * Height;
    left = (index - band * across) * tile_width;
  }

  // Returns the index of the first pack of an output pixel, or -1 outside the output.
  __device__ int output_index(const Extent& input, int y, int x) const {
    const int height = input.height - halo, width = input.width - halo;
    if (top + y >= height || left + x >= width) return -1;
    return ((image * height + top + y) * width + left + x) * output_packs;
  }

  __device__ void fetch(const Extent& input, const void* images, Patch& patch) const {
    constexpr int line = 2 * (tile_width + halo);
    // A thread keeps its column, and steps down the rows.
    constexpr int lines = threads / line;
    if (threadIdx.x >= lines * line) return;
    const int first = threadIdx.x / line, x = threadIdx.x % line / 2, row = threadIdx.x % 2;
    const int rows_inside = left + x < input.width ? input.height - top : 0;
    const int start = 2 * ((image * input.height + top) * input.width + left + x) + row;
#pragma unroll
    for (int step = 0; step < divide_up(Height + halo, lines); ++step) {
      const int y = first + step * lines;
      if (y < Height + halo)
        start_copy(patch[2 * y + row][x], images,
                   y < rows_inside ? start + 2 * y * input.width : -1);
    }
  }
};

template <int Height>
int blocks_for(const Extent& input) {
  return std::min(Tile<Height>::count(input), blocks_per_multiprocessor * multiprocessor_count());
}

// Calls the three in turn with each of this block's tiles, and the buffer (0 or 1) for it.
// `prepare` may change what its own thread has fetched.
template <int Height, class Fetch, class Prepare, class Use>
__device__ void for_tiles(const Extent& input, const Fetch& fetch, const Prepare& prepare,
                          const Use& use) {
  const int count = Tile<Height>::count(input);
  Tile<Height> next(input, blockIdx.x);
  fetch(next, 0);
  for (int index = blockIdx.x, buffer = 0; index < count; buffer ^= 1) {
    const Tile<Height> tile = next;
    finish_copies();
    prepare(tile, buffer);
    __syncthreads();
    index += gridDim.x;
    next = Tile<Height>(input, index);
    if (index < count) fetch(next, buffer ^ 1);
    use(tile, buffer);
  }
}

}  // namespace ferry::kernels::stem
