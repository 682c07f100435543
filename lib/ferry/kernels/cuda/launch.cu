#include <stdexcept>
#include <string>

#include <ferry/kernels/launch.h>

namespace ferry::kernels {

void check_launch(const char* kernel) {
  const cudaError_t status = cudaGetLastError();
  if (status == cudaSuccess) return;
  throw std::runtime_error(std::string("cannot launch ") + kernel + ": " +
                           cudaGetErrorString(status));
}

int multiprocessor_count() {
  int device = 0;
  int count = 1;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device);
  return count;
}

}  // namespace ferry::kernels
