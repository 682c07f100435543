// The instructions of sm_80 and later for matrix products, with operands laid out as in the PTX
// manual under "mma.m16n8k16". For older cards they compile to a trap, so a launcher must first
// check what its kernels were compiled for.
#pragma once

#include <type_traits>

#include <ferry/kernels/cuda/packs.cuh>

#if __CUDA_ARCH__ >= 800
#define FERRY_SM80_ASM(...) asm volatile(__VA_ARGS__)
#else
#define FERRY_SM80_ASM(...) __trap()
#endif

namespace ferry::kernels {

// Returns whether the current device runs this kernel with those instructions.
template <class Kernel>
bool has_sm80_code(Kernel kernel) {
  cudaFuncAttributes code{};
  cudaFuncGetAttributes(&code, kernel);
  check_launch("has_sm80_code");
  return code.ptxVersion >= 80;
}

__device__ inline unsigned shared_address(const Pack& place) {
  return static_cast<unsigned>(__cvta_generic_to_shared(&place));
}

// Starts to copy a pack into shared memory. A negative index gives zeros.
__device__ inline void start_copy(Pack& to, const void* packs, int index) {
  FERRY_SM80_ASM("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
                 "l"(static_cast<const Pack*>(packs) + max(index, 0)),
                 "r"(index < 0 ? 0 : 16) : "memory");
}

// Waits for the copies that this thread has started.
__device__ inline void finish_copies() { FERRY_SM80_ASM("cp.async.wait_all;" :: : "memory"); }

// Loads four 8 x 8 matrices from shared memory. Each thread of the warp names one of their rows.
__device__ inline uint4 load_matrices(const Pack& row) {
  uint4 m = {};
  FERRY_SM80_ASM("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];" : "=r"(m.x),
                 "=r"(m.y), "=r"(m.z), "=r"(m.w) : "r"(shared_address(row)) : "memory");
  return m;
}

__device__ inline uint4 load_transposed(const Pack& row) {
  uint4 m = {};
  FERRY_SM80_ASM(
      "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];" : "=r"(m.x),
      "=r"(m.y), "=r"(m.z), "=r"(m.w) : "r"(shared_address(row)) : "memory");
  return m;
}

// Adds the product of the 16 x 16 matrix `a` and the 16 x 8 matrix `b` to `sums`.
template <class Type>
__device__ void multiply_add(const uint4& a, const uint2& b, float4& sums) {
#define FERRY_MMA(type)                                                                            \
  FERRY_SM80_ASM(                                                                                  \
      "mma.sync.aligned.m16n8k16.row.col.f32." type "." type                                       \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" : "+f"(sums.x),       \
      "+f"(sums.y), "+f"(sums.z), "+f"(sums.w) : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), \
      "r"(b.y))
  if constexpr (std::is_same_v<Type, Fp16>) {
    FERRY_MMA("f16");
  } else {
    FERRY_MMA("bf16");
  }
#undef FERRY_MMA
}

}  // namespace ferry::kernels

#undef FERRY_SM80_ASM
