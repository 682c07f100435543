// The sweeps that add a bias or find its gradient.
#include <algorithm>

#include <ferry/kernels/cuda/packs.cuh>
#include <ferry/kernels/tokens.h>

namespace ferry::kernels {
namespace {

// The standard normal distribution at one point. One exponential serves both of its values.
struct Normal {
  float cumulative;
  float density;

  // This is formula 26.2.17 of Abramowitz and Stegun, whose error is below 1e-7.
  __device__ explicit Normal(float x)
      : density(fast_exp2(fmaf(x * x, -0.72134752f, -1.32574806f))) {
    const float t = __fdividef(1.0f, fmaf(fabsf(x), 0.2316419f, 1.0f));
    float series = fmaf(t, 1.330274429f, -1.821255978f);
    series = fmaf(t, series, 1.781477937f);
    series = fmaf(t, series, -0.356563782f);
    series = fmaf(t, series, 0.319381530f);
    const float tail = series * t * density;
    cumulative = x > 0 ? 1 - tail : tail;
  }
};

// Long stretches of a row suit the memory best.
Tiling tiling_of(const Rows& rows) {
  Tiling tiling({rows.dtype, rows.count, 1, 1, rows.width}, sweep_threads);
  if (tiling.packs % 16 != 0) return tiling;
  tiling.lanes = tiling.packs % 32 == 0 ? 32 : 16;
  tiling.tiles = tiling.packs / tiling.lanes;
  tiling.depth = sweep_threads / tiling.lanes;
  return tiling;
}

template <class Type>
__global__ void __launch_bounds__(sweep_threads)
    bias_gelu_kernel(Tiling tiling, const void* input, const float* bias, void* output) {
  const Seat seat(tiling, blockIdx.x % tiling.tiles);
  if (!seat.taken) return;
  const Floats shift = load_floats(bias, seat.pack);
  const auto read = [&](int index) { return load_last(input, index); };
  sweep(tiling, seat, read, [&](int index, const Pack& loaded) {
    Floats values = unpack<Type>(loaded);
#pragma unroll
    for (int i = 0; i < pack_size; ++i) {
      values[i] += shift[i];
      values[i] *= Normal(values[i]).cumulative;
    }
    store(output, index, repack<Type>(values));
  });
}

constexpr int column_blocks_each = 4;

// Sums each column of the gradient, after taking it back through GELU if there is one. The grid is
// tiles by slices, and each slice leaves a row of sums in `partial`.
template <class Type, bool Gelu>
__global__ void __launch_bounds__(sweep_threads, column_blocks_each)
    column_sums_kernel(Tiling tiling, const void* input, const float* bias, const void* gradient,
                       void* of_input, float* partial) {
  constexpr int unroll = Gelu ? 2 : 4;
  const Seat seat(tiling, blockIdx.x);
  const Floats shift = Gelu && seat.taken ? load_floats(bias, seat.pack) : Floats{};
  const auto read = [&](int index) {
    return Gelu ? TwoPacks{load_last(gradient, index), load_last(input, index)}
                : TwoPacks{load(gradient, index)};
  };
  Floats sums = {};
  const int chunk = tiling.depth * unroll;
  for (int first = blockIdx.y * chunk + seat.row; seat.taken && first < tiling.rows;
       first += gridDim.y * chunk) {
    for_rows<unroll>(tiling, first, seat.pack, read, [&](int index, const TwoPacks& loaded) {
      Floats values = unpack<Type>(loaded.first);
      const Floats inputs = unpack<Type>(loaded.second);
#pragma unroll
      for (int i = 0; i < pack_size; ++i) {
        if (Gelu) {
          const float x = inputs[i] + shift[i];
          const Normal normal(x);
          values[i] *= fmaf(x, normal.density, normal.cumulative);
        }
        sums[i] += values[i];
      }
      if (Gelu) store(of_input, index, repack<Type>(values));
    });
  }
  __shared__ float staged[pack_size][sweep_threads + 4];
#pragma unroll
  for (int i = 0; i < pack_size; ++i) staged[i][threadIdx.x] = sums[i];
  __syncthreads();
  const int lane = threadIdx.x / pack_size, pack = blockIdx.x * tiling.lanes + lane;
  if (lane >= tiling.lanes || pack >= tiling.packs) return;
  float total = 0;
  for (int row = 0; row < tiling.depth; ++row) {
    total += staged[threadIdx.x % pack_size][row * tiling.lanes + lane];
  }
  partial[(blockIdx.y * tiling.packs + pack) * pack_size + threadIdx.x % pack_size] = total;
}

constexpr int partial_side = 32;

__global__ void add_partial_sums_kernel(const float* partial, int count, int width, float* result) {
  __shared__ float staged[partial_side][partial_side];
  const int column = blockIdx.x * partial_side + threadIdx.x;
  float total = 0;
#pragma unroll 8
  for (int row = threadIdx.y; column < width && row < count; row += partial_side) {
    total += partial[row * width + column];
  }
  staged[threadIdx.y][threadIdx.x] = total;
  __syncthreads();
  if (threadIdx.y > 0 || column >= width) return;
  for (int row = 1; row < partial_side; ++row) total += staged[row][threadIdx.x];
  result[column] = total;
}

int column_slices(const Tiling& tiling) {
  return std::clamp(column_blocks_each * multiprocessor_count() / tiling.tiles, 1,
                    divide_up(tiling.rows, tiling.depth * sweep_unroll));
}

template <bool Gelu>
void launch_column_sums(const Rows& rows, const void* input, const float* bias,
                        const void* gradient, void* of_input, float* result, float* scratch,
                        cudaStream_t stream) {
  const Tiling tiling = tiling_of(rows);
  const dim3 grid(tiling.tiles, column_slices(tiling));
  with_type(rows.dtype, [&](auto type) {
    column_sums_kernel<decltype(type), Gelu>
        <<<grid, sweep_threads, 0, stream>>>(tiling, input, bias, gradient, of_input, scratch);
  });
  check_launch("column_sums");
  add_partial_sums(scratch, grid.y, rows.width, result, stream);
}

}  // namespace

void bias_gelu(const Rows& rows, const void* input, const float* bias, void* output,
               cudaStream_t stream) {
  const Tiling tiling = tiling_of(rows);
  with_type(rows.dtype, [&](auto type) {
    bias_gelu_kernel<decltype(type)>
        <<<sweep_blocks(tiling), sweep_threads, 0, stream>>>(tiling, input, bias, output);
  });
  check_launch("bias_gelu");
}

int64_t column_scratch(const Rows& rows) {
  return int64_t{rows.width} * column_slices(tiling_of(rows));
}

void bias_gelu_backward(const Rows& rows, const void* input, const float* bias,
                        const void* gradient, void* of_input, float* of_bias, float* scratch,
                        cudaStream_t stream) {
  launch_column_sums<true>(rows, input, bias, gradient, of_input, of_bias, scratch, stream);
}

void sum_columns(const Rows& rows, const void* input, float* result, float* scratch,
                 cudaStream_t stream) {
  launch_column_sums<false>(rows, nullptr, nullptr, input, nullptr, result, scratch, stream);
}

void add_partial_sums(const float* partial, int count, int width, float* result,
                      cudaStream_t stream) {
  add_partial_sums_kernel<<<divide_up(width, partial_side), dim3(partial_side, partial_side), 0,
                            stream>>>(partial, count, width, result);
  check_launch("add_partial_sums");
}

}  // namespace ferry::kernels
