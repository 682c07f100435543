// Runs a fused operator on the GPU, and its ATen twin in float64 on the CPU, and compares them.
#pragma once

#include <ATen/Context.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/zeros.h>
#include <fmt/core.h>

#include <ferry/ops/detail/backward.h>
#include <ferry/ops/detail/fast_path.h>
#include <ferry/tensor/autocast.h>

#include "support/test.h"

namespace ferry {

#define NEEDS_GPU() SKIP_UNLESS(at::hasCUDA(), "no GPU")

// Makes the same values in either world: all of them can be held exactly in 16 bits.
class World {
 public:
  World(at::ScalarType type, bool gpu) : type_(type), gpu_(gpu) { at::manual_seed(7); }

  at::Tensor batch(at::IntArrayRef sizes, double mean = 0, bool gradient = true) {
    return track(draw(sizes, mean, 1, type_), gradient);
  }
  at::Tensor weight(at::IntArrayRef sizes, double spread = 1) {
    return track(draw(sizes, 0, spread, at::kFloat), true);
  }
  at::Tensor constant(at::IntArrayRef sizes) const { return draw(sizes, 0, 1, at::kFloat); }
  Normalization norm(int64_t channels, bool training) {
    Normalization state{weight(channels),
                        weight(channels),
                        draw(channels, 0, 1, at::kFloat),
                        draw(channels, 0, 1, at::kFloat).abs() + 0.5,
                        at::zeros({}, at::kLong).to(device()),
                        training};
    results.insert(results.end(), {state.running_mean, state.running_var, state.batches_tracked});
    return state;
  }

  // Records the outputs and, from random gradients for them, the gradient of every leaf.
  void finish(const Tensors& outputs) {
    at::Tensor loss = at::zeros({}, device());
    for (const at::Tensor& output : outputs) {
      results.push_back(output.detach());
      loss = loss +
             (output * draw(output.sizes(), 0.25, 1, type_)).sum(gpu_ ? at::kFloat : at::kDouble);
    }
    if (!loss.requires_grad()) return;
    const Autocast off(at::kCUDA, at::kFloat);
    loss.backward();
    for (const at::Tensor& leaf : leaves_) {
      results.push_back(leaf.grad());
      REQUIRE(leaf.grad().dtype() == leaf.dtype());
      REQUIRE((leaf.dim() < 4 || leaf.grad().is_contiguous(at::MemoryFormat::ChannelsLast)));
    }
  }

  bool gpu() const { return gpu_; }

  Tensors results;

 private:
  at::Device device() const { return gpu_ ? at::kCUDA : at::kCPU; }

  at::Tensor draw(at::IntArrayRef sizes, double mean, double spread,
                  at::ScalarType gpu_type) const {
    const at::Tensor values =
        (at::randn(sizes) * spread + mean).to(type_).to(device(), gpu_ ? gpu_type : at::kDouble);
    return values.dim() == 4 ? values.contiguous(at::MemoryFormat::ChannelsLast) : values;
  }

  at::Tensor track(const at::Tensor& tensor, bool gradient) {
    if (gradient) leaves_.push_back(tensor.requires_grad_());
    return tensor;
  }

  at::ScalarType type_;
  bool gpu_;
  Tensors leaves_;
};

// Allows `roundings` times the error of rounding the result to 16 bits.
inline void compare(const std::string& what, double roundings,
                    const std::function<void(World&)>& compute) {
  for (const at::ScalarType type : {at::kHalf, at::kBFloat16}) {
    World reference(type, false);
    compute(reference);
    World fused(type, true);
    const Autocast autocast(at::kCUDA, type);
    compute(fused);
    REQUIRE(fused.results.size() == reference.results.size());
    for (size_t index = 0; index < fused.results.size(); ++index) {
      const at::Tensor expected = reference.results[index].to(at::kDouble);
      const at::Tensor actual = fused.results[index].cpu().to(at::kDouble);
      INFO(fmt::format("{}, {}, result {}", what, c10::toString(type), index));
      REQUIRE(actual.sizes() == expected.sizes());
      const double error =
          (actual - expected).norm().item<double>() / (expected.norm().item<double>() + 1e-6);
      CHECK(error < roundings * (type == at::kHalf ? 0x1p-12 : 0x1p-9));
    }
  }
}

// Fixed plans: the cases would otherwise spend their time searching.
struct Deterministic {
  Deterministic() { at::globalContext().setDeterministicCuDNN(true); }
  ~Deterministic() { at::globalContext().setDeterministicCuDNN(false); }
};

using Sizes = std::vector<int64_t>;

}  // namespace ferry
