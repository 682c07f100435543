// A team of threads holds one row in its registers, so each array is read or written once.
#include <algorithm>

#include <ferry/kernels/cuda/dropout.cuh>
#include <ferry/kernels/cuda/packs.cuh>
#include <ferry/kernels/tokens.h>

namespace ferry::kernels {
namespace {

constexpr int norm_threads = 256;
// A quad is 4 channels. The usual widths are 3 times a power of two, and leave no thread idle.
constexpr int quads_each = 3;
constexpr int values_each = 4 * quads_each;
static_assert(norm_threads * values_each == widest_layer_norm);

struct Values {
  float at[values_each];
  __device__ float& operator[](int index) { return at[index]; }
  __device__ float operator[](int index) const { return at[index]; }
};

int team_size(int width) {
  int size = 1;
  while (size * values_each < width) size *= 2;
  return size;
}

// A thread's share of a row. What lies beyond the row's end reads as zero.
struct Member {
  int size;
  int quads;
  int rank;
  int team;

  __device__ Member(int size, int width)
      : size(size), quads(width / 4), rank(threadIdx.x & (size - 1)), team(threadIdx.x / size) {}

  __device__ int quad(int step) const { return rank + step * size; }
  __device__ bool has(int step) const { return quad(step) < quads; }

  __device__ Values floats(const float* array, int row = 0) const {
    Values values = {};
#pragma unroll
    for (int step = 0; step < quads_each; ++step) {
      if (!array || !has(step)) continue;
      const float4 read = __ldg(reinterpret_cast<const float4*>(array) + row * quads + quad(step));
      values[4 * step] = read.x, values[4 * step + 1] = read.y;
      values[4 * step + 2] = read.z, values[4 * step + 3] = read.w;
    }
    return values;
  }

  template <class Type>
  __device__ Values halves(const void* array, int row) const {
    uint2 read[quads_each] = {};
#pragma unroll
    for (int step = 0; step < quads_each; ++step) {
      if (array && has(step)) {
        read[step] = __ldg(static_cast<const uint2*>(array) + row * quads + quad(step));
      }
    }
    Values values;
#pragma unroll
    for (int step = 0; step < quads_each; ++step) {
      const float2 low = Type::widen(read[step].x), high = Type::widen(read[step].y);
      values[4 * step] = low.x, values[4 * step + 1] = low.y;
      values[4 * step + 2] = high.x, values[4 * step + 3] = high.y;
    }
    return values;
  }

  __device__ void put_floats(float* array, int row, const Values& values) const {
#pragma unroll
    for (int step = 0; step < quads_each; ++step) {
      if (!has(step)) continue;
      reinterpret_cast<float4*>(array)[row * quads + quad(step)] = {
          values[4 * step], values[4 * step + 1], values[4 * step + 2], values[4 * step + 3]};
    }
  }

  template <class Type>
  __device__ void put_halves(void* array, int row, const Values& values) const {
#pragma unroll
    for (int step = 0; step < quads_each; ++step) {
      if (!has(step)) continue;
      static_cast<uint2*>(array)[row * quads + quad(step)] = {
          Type::narrow(values[4 * step], values[4 * step + 1]),
          Type::narrow(values[4 * step + 2], values[4 * step + 3])};
    }
  }

  __device__ void drop_out(const DropoutMask& mask, int row, Values& values) const {
#pragma unroll
    for (int i = 0; i < values_each; ++i)
      values[i] *= mask.factor(4 * (row * quads + quad(i / 4)) + i % 4);
  }

  // Returns two sums over the team. Every thread of the block must call it.
  __device__ float2 totals(float first, float second) const {
#pragma unroll
    for (int offset = 16; offset > 0; offset /= 2) {
      if (offset >= size) continue;
      first += __shfl_xor_sync(~0u, first, offset);
      second += __shfl_xor_sync(~0u, second, offset);
    }
    if (size <= 32) return {first, second};
    __shared__ float2 of_warp[norm_threads / 32];
    __syncthreads();
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = {first, second};
    __syncthreads();
    float2 sums = {0, 0};
    for (int warp = team * size / 32; warp < (team + 1) * size / 32; ++warp) {
      sums = {sums.x + of_warp[warp].x, sums.y + of_warp[warp].y};
    }
    return sums;
  }
};

#define FERRY_EACH(i) _Pragma("unroll") for (int i = 0; i < values_each; ++i)

template <class Type, bool Norm, bool Sum, bool Onward = false>
__global__ void __launch_bounds__(norm_threads) add_norm_kernel(AddNorm job, int size) {
  const Member me(size, job.rows.width);
  const int wanted = blockIdx.x * (norm_threads / size) + me.team;
  const int row = min(wanted, job.rows.count - 1);
  Values sum = me.halves<Type>(job.branch, row);
  const Values stream = me.floats(Sum ? job.stream : nullptr, row);
  const Values bias = me.floats(job.bias);
  FERRY_EACH(i) sum[i] += bias[i];
  if (Onward) me.drop_out(DropoutMask(job.dropout), row, sum);
  if (Sum) {
    const float keep = job.keep ? job.keep[row / job.rows_per_sample] : 1.0f;
    const Values scale = me.floats(job.scale);
    FERRY_EACH(i) sum[i] = fmaf(sum[i], job.scale ? scale[i] * keep : keep, stream[i]);
    if (row == wanted) me.put_floats(job.sum, row, sum);
  }
  if (Norm) {
    const float share = 1.0f / job.rows.width;
    float total = 0, squares = 0;
    FERRY_EACH(i) total += sum[i];
    const float mean = me.totals(total, 0).x * share;
    FERRY_EACH(i) {
      sum[i] = me.has(i / 4) ? sum[i] - mean : 0;
      squares = fmaf(sum[i], sum[i], squares);
    }
    const float inverse_std = rsqrtf(fmaf(me.totals(squares, 0).x, share, job.eps));
    const Values weight = me.floats(job.weight), shift = me.floats(job.shift);
    FERRY_EACH(i) sum[i] = fmaf(sum[i] * inverse_std, weight[i], shift[i]);
    if (Onward && row == wanted) me.put_floats(job.onward, row, sum);
    if (row == wanted && me.rank == 0) job.moments[row] = {mean, inverse_std};
  }
  if (row == wanted) me.put_halves<Type>(job.output, row, sum);
}

// Adds up the teams' sums for one parameter, into this block's row of the scratch.
__device__ void leave_sums(const Member& me, const Values& sums, AddNormParameter parameter,
                           float* scratch) {
  __shared__ float4 staged[quads_each * norm_threads];
  __syncthreads();
  me.put_floats(reinterpret_cast<float*>(staged), me.team, sums);
  __syncthreads();
  const int width = 4 * me.quads;
  for (int channel = threadIdx.x; channel < width; channel += norm_threads) {
    float total = 0;
    for (int team = 0; team < norm_threads / me.size; ++team) {
      total += reinterpret_cast<const float*>(staged)[team * width + channel];
    }
    scratch[(blockIdx.x * add_norm_parameters + parameter) * width + channel] = total;
  }
}

constexpr int backward_blocks_each = 2;

template <class Type, bool Norm, bool Sum, bool Onward = false>
__global__ void __launch_bounds__(norm_threads, backward_blocks_each)
    add_norm_backward_kernel(AddNorm job, AddNormGradients gradients, int size) {
  const Member me(size, job.rows.width);
  const int teams = norm_threads / size;
  Values of_weight = {}, of_shift = {}, of_bias = {}, of_scale = {};
  for (int first = blockIdx.x * teams; first < job.rows.count; first += gridDim.x * teams) {
    const int row = min(first + me.team, job.rows.count - 1);
    const bool is_own = row == first + me.team;
    Values gradient = me.halves<Type>(is_own ? gradients.of_output : nullptr, row);
    const Values onward = me.floats(Sum && is_own ? gradients.of_sum : nullptr, row);
    const Values branch = me.halves<Type>(!Sum || job.scale ? job.branch : nullptr, row);
    const float keep = Sum && job.keep ? job.keep[row / job.rows_per_sample] : 1.0f;
    if (Onward) FERRY_EACH(i) gradient[i] += onward[i];
    if (Norm) {
      Values unit = Sum ? me.floats(job.sum, row) : me.floats(job.bias);
      const float2 moments = job.moments[row];
      const Values weight = me.floats(job.weight);
      float total = 0, products = 0;
      FERRY_EACH(i) {
        unit[i] = ((Sum ? unit[i] : unit[i] + branch[i]) - moments.x) * moments.y;
        of_weight[i] = fmaf(gradient[i], unit[i], of_weight[i]);
        of_shift[i] += gradient[i];
        gradient[i] *= weight[i];
        total += gradient[i];
        products = fmaf(gradient[i], unit[i], products);
      }
      const float share = 1.0f / job.rows.width;
      const float2 sums = me.totals(total * share, products * share);
      FERRY_EACH(i) gradient[i] = (gradient[i] - fmaf(unit[i], sums.y, sums.x)) * moments.y;
    }
    if (!is_own) continue;
    if (Sum) {
      if (!Onward) FERRY_EACH(i) gradient[i] += onward[i];
      if (gradients.of_stream) me.put_floats(gradients.of_stream, row, gradient);
      if (Onward) me.drop_out(DropoutMask(job.dropout), row, gradient);
      FERRY_EACH(i) {
        gradient[i] *= keep;
        of_scale[i] = fmaf(gradient[i], branch[i], of_scale[i]);
      }
    }
    FERRY_EACH(i) of_bias[i] += gradient[i];
    if (Sum && job.scale) {
      const Values scale = me.floats(job.scale);
      FERRY_EACH(i) gradient[i] *= scale[i];
    }
    me.put_halves<Type>(gradients.of_branch, row, gradient);
  }
  if (Sum && job.scale) {
    // The loop left out what is the same in every row.
    const Values bias = me.floats(job.bias), scale = me.floats(job.scale);
    FERRY_EACH(i) {
      of_scale[i] = fmaf(of_bias[i], bias[i], of_scale[i]);
      of_bias[i] *= scale[i];
    }
  }
  leave_sums(me, of_weight, weight_sums, gradients.scratch);
  leave_sums(me, of_shift, shift_sums, gradients.scratch);
  leave_sums(me, of_bias, bias_sums, gradients.scratch);
  leave_sums(me, of_scale, scale_sums, gradients.scratch);
}

#undef FERRY_EACH

int row_blocks(const Rows& rows) {
  return divide_up(rows.count, norm_threads / team_size(rows.width));
}

int backward_blocks(const Rows& rows) {
  return std::min(row_blocks(rows), backward_blocks_each * multiprocessor_count());
}

}  // namespace

void add_norm(const AddNorm& job, cudaStream_t stream) {
  with_type(job.rows.dtype, [&](auto type) {
    using Type = decltype(type);
    auto kernel = add_norm_kernel<Type, true, true>;
    if (!job.weight) kernel = add_norm_kernel<Type, false, true>;
    if (!job.sum) kernel = add_norm_kernel<Type, true, false>;
    if (job.onward) kernel = add_norm_kernel<Type, true, true, true>;
    kernel<<<row_blocks(job.rows), norm_threads, 0, stream>>>(job, team_size(job.rows.width));
  });
  check_launch("add_norm");
}

int64_t add_norm_scratch(const Rows& rows) {
  return int64_t{add_norm_parameters} * rows.width * backward_blocks(rows);
}

void add_norm_backward(const AddNorm& job, const AddNormGradients& gradients, cudaStream_t stream) {
  const int blocks = backward_blocks(job.rows);
  with_type(job.rows.dtype, [&](auto type) {
    using Type = decltype(type);
    auto kernel = add_norm_backward_kernel<Type, true, true>;
    if (!job.sum) kernel = add_norm_backward_kernel<Type, true, false>;
    if (!job.weight) kernel = add_norm_backward_kernel<Type, false, true>;
    if (job.onward) kernel = add_norm_backward_kernel<Type, true, true, true>;
    kernel<<<blocks, norm_threads, 0, stream>>>(job, gradients, team_size(job.rows.width));
  });
  check_launch("add_norm_backward");
  add_partial_sums(gradients.scratch, blocks, add_norm_parameters * job.rows.width,
                   gradients.of_parameters, stream);
}

}  // namespace ferry::kernels
