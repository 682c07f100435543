// A thread of a layer kernel works on packs: 8 neighbouring channels, which are one 16-byte access.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <ferry/kernels/layers.h>

namespace ferry::kernels {

using Pack = uint4;
constexpr int pack_size = 8;

struct Floats {
  float at[pack_size];
  __device__ float& operator[](int index) { return at[index]; }
  __device__ float operator[](int index) const { return at[index]; }
};

template <class To, class From>
__device__ To same_bits(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), &from, sizeof(To));
  return to;
}

struct Fp16 {
  using Scalar = __half;
  using Pair = __half2;
  __device__ static float2 widen(unsigned bits) { return __half22float2(same_bits<Pair>(bits)); }
  __device__ static unsigned narrow(float low, float high) {
    return same_bits<unsigned>(__floats2half2_rn(low, high));
  }
};

struct Bf16 {
  using Scalar = __nv_bfloat16;
  using Pair = __nv_bfloat162;
  __device__ static float2 widen(unsigned bits) {
    return {__uint_as_float(bits << 16), __uint_as_float(bits & 0xFFFF0000)};
  }
  __device__ static unsigned narrow(float low, float high) {
    return same_bits<unsigned>(__floats2bfloat162_rn(low, high));
  }
};

// Calls `launch` with an Fp16 or a Bf16.
template <class Launch>
void with_type(Dtype dtype, const Launch& launch) {
  if (dtype == Dtype::f16) return launch(Fp16{});
  launch(Bf16{});
}

// Calls `launch` with one number of the type, which may also be fp32.
template <class Launch>
void with_scalar(Dtype dtype, const Launch& launch) {
  if (dtype == Dtype::f32) return launch(float{});
  with_type(dtype, [&](auto type) { launch(typename decltype(type)::Scalar{}); });
}

template <class Type>
__device__ Floats unpack(const Pack& pack) {
  const float2 a = Type::widen(pack.x), b = Type::widen(pack.y);
  const float2 c = Type::widen(pack.z), d = Type::widen(pack.w);
  return {{a.x, a.y, b.x, b.y, c.x, c.y, d.x, d.y}};
}

template <class Type>
__device__ Pack repack(const Floats& values) {
  return {Type::narrow(values[0], values[1]), Type::narrow(values[2], values[3]),
          Type::narrow(values[4], values[5]), Type::narrow(values[6], values[7])};
}

__device__ inline Pack load(const void* packs, int index) {
  return __ldg(static_cast<const Pack*>(packs) + index);
}

// For data that the kernel before may have written during an early launch.
__device__ inline Pack load_fresh(const void* packs, int index) {
  return static_cast<const Pack*>(packs)[index];
}

// For data that is not needed again soon, and so should leave the cache first.
__device__ inline Pack load_last(const void* packs, int index) {
  return __ldcs(static_cast<const Pack*>(packs) + index);
}

__device__ inline void store(void* packs, int index, const Pack& pack) {
  static_cast<Pack*>(packs)[index] = pack;
}

__device__ inline Floats load_floats(const float* values, int pack) {
  const float4 low = __ldg(reinterpret_cast<const float4*>(values) + 2 * pack);
  const float4 high = __ldg(reinterpret_cast<const float4*>(values) + 2 * pack + 1);
  return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
}

// Returns a pack's values in one row of a BatchNorm's table or slopes. Unlike load_floats, it is
// safe in a kernel that was launched early.
__device__ inline Floats load_row(const float* table, int row, int channels, int pack) {
  const Pack halves[2] = {load_fresh(table + row * channels, 2 * pack),
                          load_fresh(table + row * channels, 2 * pack + 1)};
  return same_bits<Floats>(halves);
}

__host__ __device__ constexpr int divide_up(int count, int step) {
  return (count + step - 1) / step;
}

// How blocks cover a batch, seen as a row for each pixel. A block takes `lanes` neighbouring packs
// of `depth` rows at a time, so that a thread stays with its 8 channels.
struct Tiling {
  static constexpr int max_lanes = 32;

  int rows;
  int packs;
  int lanes;
  int tiles;
  int depth;

  Tiling(const Extent& extent, int threads)
      : rows(extent.rows()),
        packs(extent.channels / pack_size),
        // 8 packs are a cache line. Other widths are split evenly, at a 32-byte sector's edge.
        lanes(packs % 8 == 0       ? 8
              : packs <= max_lanes ? packs
                                   : 2 * divide_up(packs, 2 * divide_up(packs, max_lanes))),
        tiles(divide_up(packs, lanes)),
        depth(threads / lanes) {}
};

// A thread's place in its block's tile.
struct Seat {
  int row;
  int lane;
  int pack;
  bool taken;

  __device__ Seat(const Tiling& tiling, int tile)
      : row(threadIdx.x / tiling.lanes),
        lane(threadIdx.x % tiling.lanes),
        pack(tile * tiling.lanes + lane),
        taken(row < tiling.depth && pack < tiling.packs) {}
};

// Kernels that only map elements give each block `sweep_unroll` times `depth` rows of one tile.
constexpr int sweep_threads = 256;
constexpr int sweep_unroll = 4;

inline int sweep_blocks(const Tiling& tiling) {
  return tiling.tiles * divide_up(tiling.rows, tiling.depth * sweep_unroll);
}

// Loads the rows `first`, `first + depth`... of a thread's pack before it uses any, which keeps
// enough bytes in flight to fill the memory bus. Both callbacks get the pack's index in the batch.
template <int Unroll, class Read, class Use>
__device__ void for_rows(const Tiling& tiling, int first, int pack, const Read& read,
                         const Use& use) {
  decltype(read(0)) loaded[Unroll];
#pragma unroll
  for (int step = 0; step < Unroll; ++step) {
    loaded[step] = read(min(first + step * tiling.depth, tiling.rows - 1) * tiling.packs + pack);
  }
#pragma unroll
  for (int step = 0; step < Unroll; ++step) {
    const int row = first + step * tiling.depth;
    if (row < tiling.rows) use(row * tiling.packs + pack, loaded[step]);
  }
}

template <class Read, class Use>
__device__ void sweep(const Tiling& tiling, const Seat& seat, const Read& read, const Use& use) {
  const int first = blockIdx.x / tiling.tiles * tiling.depth * sweep_unroll + seat.row;
  for_rows<sweep_unroll>(tiling, first, seat.pack, read, use);
}

struct TwoPacks {
  Pack first;
  Pack second;
};

// A pack's BatchNorm as `value * scale + shift`.
struct Affine {
  Floats scale;
  Floats shift;

  __device__ float operator()(int index, float value) const {
    return fmaf(value, scale[index], shift[index]);
  }
};

__device__ inline Affine batch_affine(const float* table, int channels, int pack) {
  return {load_row(table, scale_row, channels, pack), load_row(table, shift_row, channels, pack)};
}

// The scale and the shift.
__device__ inline float2 running_affine(const NormState& state, int channel) {
  const float scale = state.weight[channel] * rsqrtf(state.running_var[channel] + state.eps);
  return {scale, state.bias[channel] - state.running_mean[channel] * scale};
}

__device__ inline Affine affine_of(const NormForward& job, int pack) {
  if (job.table) return batch_affine(job.table, job.extent.channels, pack);
  Affine affine;
#pragma unroll
  for (int i = 0; i < pack_size; ++i) {
    const float2 pair = running_affine(job.state, pack * pack_size + i);
    affine.scale[i] = pair.x;
    affine.shift[i] = pair.y;
  }
  return affine;
}

// A pack's input gradient from the gradient before the nonlinearity.
struct InputGradient {
  Floats scale;
  Floats slope;
  Floats offset;

  __device__ InputGradient(const NormBackward& job, int pack)
      : scale(load_floats(job.table + scale_row * job.extent.channels, pack)),
        slope(load_floats(job.slopes + slope_row * job.extent.channels, pack)),
        offset(load_floats(job.slopes + offset_row * job.extent.channels, pack)) {}

  __device__ float operator()(int index, float inner, float input) const {
    return fmaf(inner, scale[index], fmaf(input, slope[index], offset[index]));
  }
};

// Unlike fmaxf, this keeps a NaN, which must reach the loss scaler.
__device__ inline float relu(float value) { return value <= 0 ? 0.0f : value; }

// Unlike exp2f, this spends nothing on results that are too small for a normal float.
__device__ inline float fast_exp2(float value) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

__device__ inline float hard_sigmoid(float value) {
  return __saturatef(fmaf(value, 1.0f / 6, 0.5f));
}

__device__ inline float sigmoid(float value) { return __fdividef(1.0f, 1.0f + __expf(-value)); }

}  // namespace ferry::kernels
