// The fused losses against float64.
#include <ATen/ops/arange.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/full.h>
#include <torch/csrc/autograd/autograd.h>

#include <cmath>

#include <ferry/ops/transformer.h>

#include "world.h"

namespace ferry {
namespace {

// Every fifth sample is ignored.
at::Tensor labels_for(const at::Tensor& scores, int64_t stride) {
  const at::Tensor samples = at::arange(scores.size(0), scores.options().dtype(at::kLong));
  return samples.mul(stride)
      .remainder(scores.size(1))
      .masked_fill(samples.remainder(5).eq(4), kIgnoredClass);
}

}  // namespace

TEST_CASE("the class loss matches float64", "[gpu][kernels][loss]") {
  NEEDS_GPU();
  const Sizes sizes = GENERATE(Sizes{1, 2}, Sizes{777, 3}, Sizes{32, 1000}, Sizes{9, 30'523});
  const double smoothing = GENERATE(0.0, 0.1);
  const bool weighted = GENERATE(false, true);
  const bool mixed = GENERATE(false, true);
  compare(c10::str(at::IntArrayRef(sizes), smoothing, weighted, mixed), 2, [&](World& world) {
    const at::Tensor scores = world.batch(sizes, 30);
    ClassTargets targets{.labels = labels_for(scores, 7), .label_smoothing = smoothing};
    if (weighted) targets.class_weights = world.constant(sizes[1]).abs();
    if (mixed) {
      targets.mixed_labels = labels_for(scores, 3).flip(0);
      targets.mixed_shares = world.constant(sizes[0]).sigmoid();
    }
    // The factor stands for the loss scale, without which small gradients underflow.
    world.finish({1024 * (world.gpu() ? fast_path::class_loss(scores, targets).value()
                                      : class_loss(scores, targets))});
  });
}

TEST_CASE("the class loss treats infinities and ignored batches as libtorch does",
          "[gpu][kernels][loss]") {
  NEEDS_GPU();
  const double odd_score = GENERATE(0.0F, -INFINITY, INFINITY, NAN);
  const int64_t label = GENERATE(int64_t{0}, int64_t{1}, kIgnoredClass);
  const at::Tensor values = at::randn({4, 3}, at::kCUDA);
  values[2][1].fill_(odd_score);
  const at::Tensor labels = at::full({4}, label, values.options().dtype(at::kLong));
  const at::Tensor scores = values.clone().requires_grad_();
  const at::Tensor loss = fast_path::class_loss(scores, {labels}).value();
  const at::Tensor expected = at::cross_entropy_loss(values.requires_grad_(), labels);
  loss.backward();
  expected.backward();
  CAPTURE(odd_score, label);
  CHECK(loss.allclose(expected, 1e-5, 1e-6, /*equal_nan=*/true));
  CHECK(scores.grad().allclose(values.grad(), 1e-5, 1e-6, /*equal_nan=*/true));
}

TEST_CASE("the sums of the pixel loss match float64", "[gpu][kernels][loss]") {
  NEEDS_GPU();
  for (const Sizes& sizes :
       {Sizes{1, 1}, Sizes{777, 2}, Sizes{300'001, 11}, Sizes{1000, 150}, Sizes{95, 256}}) {
    for (const double gamma : {0.0, 0.5, 2.0}) {
      for (const bool is_plain : {true, false}) {
        compare(c10::str(at::IntArrayRef(sizes), gamma, is_plain), 2, [&](World& world) {
          const at::Tensor scores = world.batch(sizes, 3);
          // Some labels are below 0, and some are past the last class.
          const at::Tensor labels = at::arange(sizes[0], scores.options().dtype(at::kLong))
                                        .mul(7)
                                        .remainder(sizes[1] + 2)
                                        .sub(sizes[0] > 1 ? 1 : 0);
          const PixelLossTerms terms{
              .class_weights = is_plain ? at::Tensor() : world.constant(sizes[1]).abs(),
              .label_smoothing = is_plain ? 0 : 0.1,
              .focal_gamma = gamma,
              .with_overlap = !is_plain || gamma == 0};
          const at::Tensor sums = world.gpu()
                                      ? fast_path::pixel_loss_sums(scores, labels, terms).value()
                                      : pixel_loss_sums(scores, labels, terms);
          world.finish(sums.split_with_sizes({1, sums.size(0) - 1}));
        });
      }
    }
  }
}

TEST_CASE("a gradient penalty through a linear layer and either loss matches float64",
          "[gpu][loss]") {
  NEEDS_GPU();
  const bool of_pixels = GENERATE(false, true);
  compare(of_pixels ? "pixels" : "classes", 8, [&](World& world) {
    const at::Tensor input = world.batch({40, 24});
    const at::Tensor weight = world.weight({16, 24}, 0.2);
    const at::Tensor scores = linear_layer(input, weight, world.weight(16));
    const at::Tensor labels = labels_for(scores, 7);
    const at::Tensor loss = of_pixels ? pixel_loss_sums(scores, labels, {})[0]
                                      : 32 * class_loss(scores, {.labels = labels});
    world.finish(torch::autograd::grad({loss}, {input, weight}, {}, /*retain_graph=*/true,
                                       /*create_graph=*/true));
  });
}

}  // namespace ferry
