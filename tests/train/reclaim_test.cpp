#include <ATen/ops/empty.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/randn.h>
#include <torch/nn/module.h>

#include <ferry/tensor/gpu.h>
#include <ferry/tensor/gpu_reclaim.h>
#include <ferry/train/trainer.h>

#include "support/test.h"
#include "train/listed_batches.h"

using namespace ferry;

namespace {

at::Tensor mebibytes_on_gpu(int64_t count) {
  return at::empty({count << 20}, at::device(at::kCUDA).dtype(at::kByte));
}

// It needs much more memory in training, or in validation.
struct Greedy : torch::nn::Module {
  explicit Greedy(bool in_training) : in_training(in_training) {}
  at::Tensor forward(const at::Tensor& inputs) {
    if (is_training() == in_training) mebibytes_on_gpu(400);
    return at::linear(inputs, weight);
  }
  bool in_training;
  at::Tensor weight = register_parameter("weight", at::randn({3, 8}));
};

}  // namespace

TEST_CASE("a model that runs out of GPU memory gets it from the cache", "[gpu][reclaim]") {
  SKIP_UNLESS(gpu_available(), "no GPU");
  const bool in_training = GENERATE(true, false);
  release_gpu_cache();
  const GpuMemoryCap cap(at::kCUDA, uint64_t{4} << 30);
  at::Tensor cache = mebibytes_on_gpu(static_cast<int64_t>(gpu_memory_left(at::kCUDA) >> 20) - 200);
  const ferry::detail::Reclaimable reclaimable(
      [&] { return std::exchange(cache, at::empty({0})).nbytes(); });
  const at::Tensor inputs = at::randn({16, 8}, at::kCUDA);
  test::ListedBatches batches = test::in_batches(inputs, inputs.narrow(1, 0, 3).argmax(1), 8);
  Trainer trainer(std::make_shared<Greedy>(in_training), classification({}), {}, {.epochs = 1});
  CHECK(trainer.fit(batches, &batches).contains("val_loss"));
  CHECK(cache.numel() == 0);
}
