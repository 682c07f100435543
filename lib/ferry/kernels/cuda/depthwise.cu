// Depthwise convolutions do too little arithmetic for the tensor cores, so they are sweeps.
#include <algorithm>
#include <type_traits>

#include <ferry/kernels/cuda/packs.cuh>
#include <ferry/kernels/depthwise.h>

namespace ferry::kernels {
namespace {

constexpr int strip_width = 4;
constexpr int gradient_threads = 512;

// Neighbouring pixels of one row. Strips are numbered downwards first, so that those of a block
// find each other's rows in the cache.
struct Strip {
  int image;
  int y;
  int x;

  __device__ Strip(const Extent& extent, int number) {
    const int column = number / extent.height, columns = divide_up(extent.width, strip_width);
    image = column / columns;
    y = number % extent.height;
    x = column % columns * strip_width;
  }
};

// Its rows are the strips of `extent`.
Tiling strip_tiling(Extent extent, int threads) {
  extent.width = divide_up(extent.width, strip_width);
  return {extent, threads};
}

__device__ int index_of(const Extent& extent, int image, int y, int x, int pack) {
  return ((image * extent.height + y) * extent.width + x) * (extent.channels / pack_size) + pack;
}

// `Count` pixels from `x` on, with zeros beyond either edge.
template <int Count>
__device__ void load_row(const Extent& extent, const void* batch, int image, int y, int x, int pack,
                         Pack (&row)[Count]) {
#pragma unroll
  for (int at = 0; at < Count; ++at) {
    const bool inside = x + at >= 0 && x + at < extent.width;
    row[at] = inside ? load(batch, index_of(extent, image, y, x + at, pack)) : Pack{};
  }
}

__device__ void add_products(Floats& sums, const Floats& left, const Floats& right) {
#pragma unroll
  for (int i = 0; i < pack_size; ++i) sums[i] = fmaf(left[i], right[i], sums[i]);
}

template <class Type>
__global__ void arrange_kernel(int channels, int area, const float* weight, unsigned* taps) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x, pairs = channels / 2;
  if (index >= area * pairs) return;
  const float* first = weight + index % pairs * 2 * area + index / pairs;
  taps[index] = Type::narrow(first[0], first[area]);
}

// A thread makes one pack of one strip of the result. Backward, the source is the output's
// gradient.
template <class Type, int Side, int Stride, bool Backward>
__global__ void __launch_bounds__(sweep_threads)
    filter_kernel(Tiling tiling, Extent from, const void* source, const void* taps, Extent to,
                  void* result) {
  constexpr int padding = Side / 2;
  constexpr int first = Backward ? -(padding / Stride) : -padding;
  constexpr int last =
      Backward ? (strip_width - 1 + padding) / Stride : (strip_width - 1) * Stride + padding;
  const Seat seat(tiling, blockIdx.x % tiling.tiles);
  const int number = blockIdx.x / tiling.tiles * tiling.depth + seat.row;
  if (!seat.taken || number >= tiling.rows) return;
  const Strip strip(to, number);

  Floats sums[strip_width] = {};
  for (int tap_y = Backward ? (strip.y + padding) % Stride : 0; tap_y < Side;
       tap_y += Backward ? Stride : 1) {
    const int y =
        Backward ? (strip.y + padding - tap_y) / Stride : strip.y * Stride + tap_y - padding;
    if (y < 0 || y >= from.height) continue;
    Pack row[last - first + 1];
    const int x = Backward ? strip.x / Stride : strip.x * Stride;
    load_row(from, source, strip.image, y, x + first, seat.pack, row);
    Floats weights[Side];
#pragma unroll
    for (int tap_x = 0; tap_x < Side; ++tap_x) {
      weights[tap_x] = unpack<Type>(load(taps, (tap_y * Side + tap_x) * tiling.packs + seat.pack));
    }
#pragma unroll
    for (int in = first; in <= last; ++in) {
      const Floats values = unpack<Type>(row[in - first]);
#pragma unroll
      for (int out = 0; out < strip_width; ++out) {
        const int tap_x = padding + (Backward ? out - Stride * in : in - Stride * out);
        if (tap_x >= 0 && tap_x < Side) add_products(sums[out], values, weights[tap_x]);
      }
    }
  }
#pragma unroll
  for (int out = 0; out < strip_width; ++out) {
    if (strip.x + out >= to.width) break;
    store(result, index_of(to, strip.image, strip.y, strip.x + out, seat.pack),
          repack<Type>(sums[out]));
  }
}

// The grid is tiles by slices of the strips. Within a block, `Side` rows of threads share a strip,
// each for one row of the filter. Each slice leaves its sums in `shares`, laid out as taps are.
template <class Type, int Side, int Stride>
__global__ void __launch_bounds__(gradient_threads)
    weight_shares_kernel(Tiling tiling, Extent from, const void* input, Extent to,
                         const void* gradient, float* shares) {
  constexpr int padding = Side / 2;
  constexpr int span = (strip_width - 1) * Stride + Side;
  const Seat seat(tiling, blockIdx.x);
  const int tap_y = seat.row % Side, team = seat.row / Side, teams = tiling.depth / Side;
  const int each = divide_up(tiling.rows, gridDim.y), begin = blockIdx.y * each;
  const int end = seat.taken && team < teams ? min(begin + each, tiling.rows) : 0;

  Floats sums[Side] = {};
  for (int number = begin + team; number < end; number += teams) {
    const Strip strip(to, number);
    const int y = strip.y * Stride + tap_y - padding;
    if (y < 0 || y >= from.height) continue;
    Pack row[span], incoming[strip_width];
    load_row(from, input, strip.image, y, strip.x * Stride - padding, seat.pack, row);
    load_row(to, gradient, strip.image, strip.y, strip.x, seat.pack, incoming);
#pragma unroll
    for (int in = 0; in < span; ++in) {
      const Floats values = unpack<Type>(row[in]);
#pragma unroll
      for (int out = 0; out < strip_width; ++out) {
        const int tap_x = in - Stride * out;
        if (tap_x >= 0 && tap_x < Side) {
          add_products(sums[tap_x], values, unpack<Type>(incoming[out]));
        }
      }
    }
  }

  __shared__ float staged[pack_size][gradient_threads + 4];
  const int team_size = Side * tiling.lanes;
#pragma unroll
  for (int tap_x = 0; tap_x < Side; ++tap_x) {
#pragma unroll
    for (int i = 0; i < pack_size; ++i) staged[i][threadIdx.x] = sums[tap_x][i];
    __syncthreads();
    for (int own = threadIdx.x; own < team_size * pack_size; own += gradient_threads) {
      const int member = own / pack_size, i = own % pack_size;
      const int pack = blockIdx.x * tiling.lanes + member % tiling.lanes;
      if (pack >= tiling.packs) continue;
      float total = 0;
      for (int other = 0; other < teams; ++other) total += staged[i][other * team_size + member];
      const int tap = (blockIdx.y * Side + member / tiling.lanes) * Side + tap_x;
      shares[(tap * tiling.packs + pack) * pack_size + i] = total;
    }
    __syncthreads();
  }
}

__global__ void add_shares_kernel(int channels, int area, int slices, const float* shares,
                                  float* result) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= area * channels) return;
  float total = 0;
#pragma unroll 8
  for (int slice = 0; slice < slices; ++slice) total += shares[slice * area * channels + index];
  result[index % channels * area + index / channels] = total;
}

template <int Value>
using Constant = std::integral_constant<int, Value>;

// Calls `launch` with the type, the side and the stride as types.
template <class Launch>
void with_shape(const Depthwise& conv, const Launch& launch) {
  with_type(conv.input.dtype, [&](auto type) {
    const auto with_stride = [&](auto side) {
      conv.stride == 1 ? launch(type, side, Constant<1>{}) : launch(type, side, Constant<2>{});
    };
    if (conv.side == 7) return launch(type, Constant<7>{}, Constant<1>{});
    conv.side == 3 ? with_stride(Constant<3>{}) : with_stride(Constant<5>{});
  });
}

template <bool Backward>
void filter(const Depthwise& conv, const void* source, const void* taps, void* result,
            cudaStream_t stream) {
  const Extent from = Backward ? conv.output() : conv.input;
  const Extent to = Backward ? conv.input : conv.output();
  const Tiling tiling = strip_tiling(to, sweep_threads);
  const int blocks = tiling.tiles * divide_up(tiling.rows, tiling.depth);
  with_shape(conv, [&](auto type, auto side, auto stride) {
    const auto kernel =
        filter_kernel<decltype(type), decltype(side)::value, decltype(stride)::value, Backward>;
    kernel<<<blocks, sweep_threads, 0, stream>>>(tiling, from, source, taps, to, result);
  });
  check_launch("depthwise");
}

int count_slices(const Tiling& tiling) {
  return std::clamp(multiprocessor_count() / tiling.tiles, 1, divide_up(tiling.rows, tiling.depth));
}

}  // namespace

void arrange_taps(const Depthwise& conv, const float* weight, void* taps, cudaStream_t stream) {
  const int channels = conv.input.channels, area = conv.side * conv.side;
  const int blocks = divide_up(area * channels / 2, sweep_threads);
  with_type(conv.input.dtype, [&](auto type) {
    const auto kernel = arrange_kernel<decltype(type)>;
    kernel<<<blocks, sweep_threads, 0, stream>>>(channels, area, weight,
                                                 static_cast<unsigned*>(taps));
  });
  check_launch("arrange_taps");
}

void depthwise_forward(const Depthwise& conv, const void* input, const void* taps, void* output,
                       cudaStream_t stream) {
  filter<false>(conv, input, taps, output, stream);
}

void depthwise_input_gradient(const Depthwise& conv, const void* gradient, const void* taps,
                              void* result, cudaStream_t stream) {
  filter<true>(conv, gradient, taps, result, stream);
}

int64_t depthwise_scratch(const Depthwise& conv) {
  const int64_t slices = count_slices(strip_tiling(conv.output(), gradient_threads));
  return slices * conv.side * conv.side * conv.input.channels;
}

void depthwise_weight_gradient(const Depthwise& conv, const void* input, const void* gradient,
                               float* scratch, float* result, cudaStream_t stream) {
  const Tiling tiling = strip_tiling(conv.output(), gradient_threads);
  const dim3 grid(tiling.tiles, count_slices(tiling));
  with_shape(conv, [&](auto type, auto side, auto stride) {
    const auto kernel =
        weight_shares_kernel<decltype(type), decltype(side)::value, decltype(stride)::value>;
    kernel<<<grid, gradient_threads, 0, stream>>>(tiling, conv.input, input, conv.output(),
                                                  gradient, scratch);
  });
  const int channels = conv.input.channels, area = conv.side * conv.side;
  const int blocks = divide_up(area * channels, sweep_threads);
  add_shares_kernel<<<blocks, sweep_threads, 0, stream>>>(channels, area, grid.y, scratch, result);
  check_launch("depthwise_weight_gradient");
}

}  // namespace ferry::kernels
