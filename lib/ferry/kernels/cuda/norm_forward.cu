#include <initializer_list>

#include <ferry/kernels/cuda/channel_sums.cuh>
#include <ferry/kernels/cuda/statistics.cuh>

namespace ferry::kernels {
namespace {

constexpr int statistics_unroll = 8;

// A value near each channel's mean, the same in every block. Sums of distances from it keep the
// variance accurate where the mean is large.
template <class Type>
__device__ Floats find_pivot(const Tiling& tiling, const void* input, int pack) {
  Floats pivot = {};
#pragma unroll
  for (const float place : {0.137f, 0.389f, 0.613f, 0.859f}) {
    const int row = static_cast<int>(place * tiling.rows);
    const Floats values = unpack<Type>(load_fresh(input, row * tiling.packs + pack));
#pragma unroll
    for (int i = 0; i < pack_size; ++i) pivot[i] = fmaf(values[i], 0.25f, pivot[i]);
  }
  return pivot;
}

template <class Type>
__global__ void __launch_bounds__(sum_threads)
    statistics_kernel(SumGrid grid, const void* input, NormState state, float* table) {
  __shared__ float pivots[Tiling::max_lanes * pack_size];
  const Tiling& tiling = grid.tiling;
  const Seat seat(tiling, blockIdx.x);
  const int channel = total_channel(tiling);
  wait_for_kernel_before();
  const ChannelStatistics statistics(state, max(channel, 0));

  Floats sum = {}, squares = {};
  if (seat.taken) {
    const Floats pivot = find_pivot<Type>(tiling, input, seat.pack);
    for_slice<statistics_unroll>(
        tiling, seat, [&](int index) { return load_fresh(input, index); },
        [&](int, const Pack& pack) {
          const Floats values = unpack<Type>(pack);
#pragma unroll
          for (int i = 0; i < pack_size; ++i) {
            const float distance = values[i] - pivot[i];
            sum[i] += distance;
            squares[i] = fmaf(distance, distance, squares[i]);
          }
        });
    if (seat.row == 0) {
#pragma unroll
      for (int i = 0; i < pack_size; ++i) pivots[seat.lane * pack_size + i] = pivot[i];
    }
  }
  float2 totals;
  if (!add_over_batch(grid, seat, sum, squares, totals) || channel < 0) return;

  const float count = tiling.rows;
  const float drift = totals.x / count;
  const float mean = pivots[channel - blockIdx.x * tiling.lanes * pack_size] + drift;
  statistics.publish(mean, totals.y / count - drift * drift, count, tiling.packs * pack_size,
                     table);
}

template <class Type, bool Residual>
__global__ void __launch_bounds__(sweep_threads) normalize_kernel(Tiling tiling, NormForward job) {
  const Seat seat(tiling, blockIdx.x % tiling.tiles);
  wait_for_kernel_before();
  if (!seat.taken) return;
  const Affine affine = affine_of(job, seat.pack);
  const auto read = [&](int index) {
    return TwoPacks{load_last(job.input, index),
                    Residual ? load_last(job.residual, index) : Pack{}};
  };
  sweep(tiling, seat, read, [&](int index, const TwoPacks& loaded) {
    Floats values = unpack<Type>(loaded.first);
    const Floats residual = unpack<Type>(loaded.second);
    unsigned passed = 0;
#pragma unroll
    for (int i = 0; i < pack_size; ++i) {
      values[i] = affine(i, values[i]);
      if (Residual) values[i] += residual[i];
      if (!(values[i] <= 0)) passed |= 1u << i;
    }
    if (job.nonlinearity == Nonlinearity::relu) {
#pragma unroll
      for (int i = 0; i < pack_size; ++i) values[i] = relu(values[i]);
    } else if (job.nonlinearity == Nonlinearity::silu) {
#pragma unroll
      for (int i = 0; i < pack_size; ++i) values[i] *= sigmoid(values[i]);
    } else if (job.nonlinearity == Nonlinearity::hardswish) {
#pragma unroll
      for (int i = 0; i < pack_size; ++i) values[i] *= hard_sigmoid(values[i]);
    }
    store(job.output, index, repack<Type>(values));
    if (Residual && job.mask) job.mask[index] = passed;
  });
}

template <class Type>
__global__ void fold_kernel(const float* weight, int filter_size, NormState state, void* folded,
                            void* bias) {
  using Scalar = typename Type::Scalar;
  const float2 affine = running_affine(state, blockIdx.x);
  const size_t first = size_t{blockIdx.x} * filter_size;
#pragma unroll 4
  for (int i = threadIdx.x; i < filter_size; i += blockDim.x) {
    static_cast<Scalar*>(folded)[first + i] = Scalar(__ldg(weight + first + i) * affine.x);
  }
  if (threadIdx.x == 0) static_cast<Scalar*>(bias)[blockIdx.x] = Scalar(affine.y);
}

}  // namespace

int64_t reduction_scratch(const Extent& extent) {
  const Tiling tiling(extent, sum_threads);
  return int64_t{2} * pack_size * tiling.lanes * tiling.tiles * most_slices(tiling);
}

void batch_statistics(const Extent& extent, const void* input, const NormState& state, float* table,
                      float* scratch, cudaStream_t stream) {
  const SumGrid grid = make_sum_grid(extent, statistics_unroll, scratch);
  with_type(extent.dtype, [&](auto type) {
    launch_early(statistics_kernel<decltype(type)>, grid.blocks(), sum_threads, stream, grid, input,
                 state, table);
  });
  check_launch("batch_statistics");
}

void normalize(const NormForward& job, cudaStream_t stream) {
  const Tiling tiling(job.extent, sweep_threads);
  with_type(job.extent.dtype, [&](auto type) {
    using Type = decltype(type);
    const auto kernel = job.residual ? normalize_kernel<Type, true> : normalize_kernel<Type, false>;
    launch_early(kernel, sweep_blocks(tiling), sweep_threads, stream, tiling, job);
  });
  check_launch("normalize");
}

void fold_weights(Dtype dtype, const float* weight, int filters, int filter_size,
                  const NormState& state, void* folded, void* bias, cudaStream_t stream) {
  with_type(dtype, [&](auto type) {
    fold_kernel<decltype(type)>
        <<<filters, sweep_threads, 0, stream>>>(weight, filter_size, state, folded, bias);
  });
  check_launch("fold_weights");
}

}  // namespace ferry::kernels
