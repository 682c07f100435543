// What every launcher shares. Launchers take pointers, sizes and a stream, never a tensor.
#pragma once

#include <cuda_runtime_api.h>

namespace ferry::kernels {

enum class Dtype { f32, f16, bf16 };

// Throws std::runtime_error if the last launch on this thread failed.
void check_launch(const char* kernel);

// Of the current device.
int multiprocessor_count();

}  // namespace ferry::kernels
