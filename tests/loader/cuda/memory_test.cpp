#include <ferry/loader/loader.h>
#include <ferry/tensor/gpu.h>

#include "loader/host/datasets.h"
#include "support/test.h"

using namespace ferry;

TEST_CASE("a loader reuses the GPU memory of the loaders before it", "[gpu]") {
  SKIP_UNLESS(gpu_available(), "no GPU");
  const auto data = test::noise(32, 30, 60);
  LoaderOptions options = test::fitted_options(32, 224, Crop::random_resized);
  options.cache = PixelCache::off;
  constexpr uint64_t kBatchBytes = uint64_t{32} * 224 * 224 * 3 * sizeof(float);
  release_gpu_cache();
  const uint64_t before = gpu_memory_held(at::kCUDA);
  for (int run = 0; run < 20; ++run) {
    CHECK(Loader(data, options, Split::training, at::kCUDA).next().has_value());
    synchronize(at::kCUDA);
  }
  CHECK(gpu_memory_held(at::kCUDA) - before < 10 * kBatchBytes);
}
