#include <ferry/tensor/math_modes.h>

#include <ATen/Context.h>

namespace ferry {

MathModes::MathModes(const Switches& switches)
    : switches_(switches),
      deterministic_algorithms_(at::globalContext().deterministicAlgorithms()),
      only_warn_(at::globalContext().deterministicAlgorithmsWarnOnly()),
      deterministic_cudnn_(at::globalContext().deterministicCuDNN()),
      fill_new_memory_(at::globalContext().deterministicFillUninitializedMemory()),
      tune_cudnn_(at::globalContext().benchmarkCuDNN()) {
  at::Context& context = at::globalContext();
  if (switches.deterministic) {
    context.setDeterministicAlgorithms(*switches.deterministic, false);
    context.setDeterministicCuDNN(*switches.deterministic);
    context.setDeterministicFillUninitializedMemory(false);
  }
  if (switches.tune_cudnn) context.setBenchmarkCuDNN(*switches.tune_cudnn);
  if (switches.tf32) {
    tf32_cudnn_ = context.allowTF32CuDNN();
    tf32_cublas_ = context.allowTF32CuBLAS();
    bf16_matmul_ = context.float32MatmulPrecision() == at::Float32MatmulPrecision::MEDIUM;
    context.setAllowTF32CuDNN(*switches.tf32);
    context.setAllowTF32CuBLAS(*switches.tf32);
  }
}

MathModes::~MathModes() {
  at::Context& context = at::globalContext();
  if (switches_.deterministic) {
    context.setDeterministicAlgorithms(deterministic_algorithms_, only_warn_);
    context.setDeterministicCuDNN(deterministic_cudnn_);
    context.setDeterministicFillUninitializedMemory(fill_new_memory_);
  }
  if (switches_.tune_cudnn) context.setBenchmarkCuDNN(tune_cudnn_);
  if (switches_.tf32) {
    context.setAllowTF32CuDNN(tf32_cudnn_);
    context.setAllowTF32CuBLAS(tf32_cublas_);
    if (bf16_matmul_) context.setFloat32MatmulPrecision("medium");
  }
}

}  // namespace ferry
