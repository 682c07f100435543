// From sm_90 on, a kernel can be launched while the one before it in the stream is ending, which
// hides the time of the launch. CUDA calls this programmatic dependent launch.
#pragma once

#include <ferry/kernels/launch.h>

namespace ferry::kernels {

// A kernel that is launched early must call this before it touches memory. It must not use __ldg
// on what the kernel before wrote, since the compiler may move such a load in front of this.
__device__ inline void wait_for_kernel_before() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// The next kernel is launched once every block has called this, or has ended.
__device__ inline void allow_next_launch() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

template <class... Parameters, class... Arguments>
void launch_early(void (*kernel)(Parameters...), dim3 blocks, int threads, cudaStream_t stream,
                  const Arguments&... arguments) {
  // Older drivers cannot capture such a launch in a graph.
  constexpr int first_driver = 12030;
  int driver = 0;
  cudaFuncAttributes code{};
  cudaDriverGetVersion(&driver);
  cudaFuncGetAttributes(&code, kernel);
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  const bool is_possible = code.ptxVersion >= 90 && driver >= first_driver;
  const cudaLaunchConfig_t config{blocks, dim3(threads), 0, stream, &early, is_possible ? 1u : 0u};
  cudaLaunchKernelEx(&config, kernel, arguments...);
}

}  // namespace ferry::kernels
