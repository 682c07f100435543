#include <ferry/kernels/cuda/channel_sums.cuh>

namespace ferry::kernels {
namespace {

// How a gradient gets back through the nonlinearity. Without a residual, the value that went in
// is recomputed from the BatchNorm's input, which is read anyway.
enum class Gate { open, relu, silu, hardswish, masked_relu, residual_silu };

Gate gate_of(const NormBackward& job) {
  if (job.nonlinearity == Nonlinearity::relu) return job.mask ? Gate::masked_relu : Gate::relu;
  if (job.nonlinearity == Nonlinearity::silu)
    return job.residual ? Gate::residual_silu : Gate::silu;
  return job.nonlinearity == Nonlinearity::hardswish ? Gate::hardswish : Gate::open;
}

__host__ __device__ constexpr int unroll_of(Gate gate) {
  return gate == Gate::residual_silu ? 2 : 4;
}

struct Operands {
  Pack input;
  Pack gradient;
  Pack second_gradient;
  Pack residual;
  unsigned mask;
};

template <class Type, Gate Kind>
__device__ void pass_gate(const Affine& affine, const Floats& input, const Operands& loaded,
                          Floats& gradient) {
  const Floats residual = unpack<Type>(loaded.residual);
#pragma unroll
  for (int i = 0; i < pack_size; ++i) {
    if (Kind == Gate::masked_relu && !(loaded.mask >> i & 1)) gradient[i] = 0;
    if (Kind == Gate::relu && affine(i, input[i]) <= 0) gradient[i] = 0;
    if (Kind == Gate::hardswish) {
      const float value = affine(i, input[i]);
      gradient[i] *= value <= -3 ? 0.0f : value < 3 ? fmaf(value, 1.0f / 3, 0.5f) : 1.0f;
    }
    if (Kind == Gate::silu || Kind == Gate::residual_silu) {
      float value = affine(i, input[i]);
      if (Kind == Gate::residual_silu) value += residual[i];
      const float share = sigmoid(value);
      gradient[i] *= share * fmaf(value, 1 - share, 1);
    }
  }
}

template <class Type, Gate Kind>
__global__ void __launch_bounds__(sum_threads)
    gradient_sums_kernel(SumGrid grid, NormBackward job, float population) {
  const Tiling& tiling = grid.tiling;
  const Seat seat(tiling, blockIdx.x);
  const int channels = job.extent.channels;
  const int channel = total_channel(tiling);
  wait_for_kernel_before();
  const float* column = job.table + max(channel, 0);
  const float own_scale = column[scale_row * channels], own_mean = column[mean_row * channels];
  const float inverse_std = column[inverse_std_row * channels];

  Floats sum = {}, products = {};
  if (seat.taken) {
    const Affine affine = batch_affine(job.table, channels, seat.pack);
    const Floats mean = load_row(job.table, mean_row, channels, seat.pack);
    const auto read = [&](int index) {
      Operands loaded = {load(job.input, index), load_fresh(job.gradient, index)};
      if (job.second_gradient) loaded.second_gradient = load_last(job.second_gradient, index);
      if (Kind == Gate::residual_silu) loaded.residual = load_last(job.residual, index);
      if (Kind == Gate::masked_relu) loaded.mask = job.mask[index];
      return loaded;
    };
    for_slice<unroll_of(Kind)>(tiling, seat, read, [&](int index, const Operands& loaded) {
      const Floats input = unpack<Type>(loaded.input);
      Floats gradient = unpack<Type>(loaded.gradient);
      if (job.second_gradient) {
        const Floats second = unpack<Type>(loaded.second_gradient);
#pragma unroll
        for (int i = 0; i < pack_size; ++i) gradient[i] += second[i];
      }
      pass_gate<Type, Kind>(affine, input, loaded, gradient);
      if (job.inner_gradient) store(job.inner_gradient, index, repack<Type>(gradient));
#pragma unroll
      for (int i = 0; i < pack_size; ++i) {
        sum[i] += gradient[i];
        products[i] = fmaf(gradient[i], input[i] - mean[i], products[i]);
      }
    });
  }
  float2 totals;
  if (!add_over_batch(grid, seat, sum, products, totals) || channel < 0) return;

  job.bias_gradient[channel] = totals.x;
  job.weight_gradient[channel] = totals.y * inverse_std;
  const float slope = -own_scale * inverse_std * inverse_std * (totals.y / population);
  job.slopes[slope_row * channels + channel] = slope;
  job.slopes[offset_row * channels + channel] =
      -own_scale * (totals.x / population) - slope * own_mean;
}

template <class Type, Gate Kind>
__global__ void __launch_bounds__(sweep_threads)
    input_gradient_kernel(Tiling tiling, NormBackward job, const void* incoming, void* result) {
  const Seat seat(tiling, blockIdx.x % tiling.tiles);
  if (!seat.taken) return;
  const Affine affine = batch_affine(job.table, job.extent.channels, seat.pack);
  const InputGradient finish(job, seat.pack);
  const auto read = [&](int index) {
    return Operands{load_last(job.input, index), load_last(incoming, index)};
  };
  sweep(tiling, seat, read, [&](int index, const Operands& loaded) {
    const Floats input = unpack<Type>(loaded.input);
    Floats gradient = unpack<Type>(loaded.gradient);
    pass_gate<Type, Kind>(affine, input, loaded, gradient);
#pragma unroll
    for (int i = 0; i < pack_size; ++i) gradient[i] = finish(i, gradient[i], input[i]);
    store(result, index, repack<Type>(gradient));
  });
}

}  // namespace

void sum_gradients(const NormBackward& job, int population, float* scratch, cudaStream_t stream) {
  const Gate gate = gate_of(job);
  const SumGrid grid = make_sum_grid(job.extent, unroll_of(gate), scratch);
  with_type(job.extent.dtype, [&](auto type) {
    using Type = decltype(type);
    auto kernel = gradient_sums_kernel<Type, Gate::open>;
    if (gate == Gate::relu) kernel = gradient_sums_kernel<Type, Gate::relu>;
    if (gate == Gate::silu) kernel = gradient_sums_kernel<Type, Gate::silu>;
    if (gate == Gate::hardswish) kernel = gradient_sums_kernel<Type, Gate::hardswish>;
    if (gate == Gate::masked_relu) kernel = gradient_sums_kernel<Type, Gate::masked_relu>;
    if (gate == Gate::residual_silu) kernel = gradient_sums_kernel<Type, Gate::residual_silu>;
    launch_early(kernel, grid.blocks(), sum_threads, stream, grid, job,
                 static_cast<float>(population));
  });
  check_launch("sum_gradients");
}

void input_gradient(const NormBackward& job, void* result, cudaStream_t stream) {
  const Gate gate = job.inner_gradient ? Gate::open : gate_of(job);
  const void* incoming = job.inner_gradient ? job.inner_gradient : job.gradient;
  const Tiling tiling(job.extent, sweep_threads);
  with_type(job.extent.dtype, [&](auto type) {
    using Type = decltype(type);
    auto kernel = input_gradient_kernel<Type, Gate::open>;
    if (gate == Gate::relu) kernel = input_gradient_kernel<Type, Gate::relu>;
    if (gate == Gate::silu) kernel = input_gradient_kernel<Type, Gate::silu>;
    if (gate == Gate::hardswish) kernel = input_gradient_kernel<Type, Gate::hardswish>;
    // An early launch makes the step slower here.
    kernel<<<sweep_blocks(tiling), sweep_threads, 0, stream>>>(tiling, job, incoming, result);
  });
  check_launch("input_gradient");
}

}  // namespace ferry::kernels
