// The operators of fused.h against float64.
#include <c10/core/GradMode.h>

#include <cmath>
#include <cstdlib>

#include <ferry/base/error.h>
#include <ferry/kernels/stem.h>
#include <ferry/ops/pool.h>

#include "world.h"

namespace ferry {
namespace {

struct NormCase {
  Activation activation;
  bool residual;
  bool max_pool;
  bool two_consumers;
};

void check_norm(const Sizes& sizes, const NormCase& test, bool training, double mean = 0.5) {
  const std::string what =
      fmt::format("{} around {}, activation {}, residual {}, pool {}, two {}, training {}",
                  c10::str(at::IntArrayRef(sizes)), mean, static_cast<int>(test.activation),
                  test.residual, test.max_pool, test.two_consumers, training);
  compare(what, 4, [&](World& world) {
    const c10::AutoGradMode mode(training);
    const at::Tensor input = world.batch(sizes, mean);
    const Normalization norm = world.norm(sizes[1], training);
    const Epilogue then{test.residual ? world.batch(sizes) : at::Tensor(), test.activation,
                        test.max_pool};
    const bool covered = world.gpu() && sizes[1] % 8 == 0;
    const Features out =
        covered ? fast_path::normalize(input, norm, then).value() : normalize(input, norm, then);
    world.finish(test.two_consumers ? Tensors{out.main, out.skip} : Tensors{out.skip});
  });
}

struct ConvCase {
  Sizes input;
  int64_t filters, kernel, stride, padding, dilation, groups;

  std::string name() const {
    return fmt::format("{} to {}, kernel {}, stride {}, groups {}",
                       c10::str(at::IntArrayRef(input)), filters, kernel, stride, groups);
  }
  Convolution make(World& world) const {
    const at::Tensor weight = world.weight({filters, input[1] / groups, kernel, kernel}, 0.1);
    return {weight, {}, stride, padding, dilation, groups};
  }
};

bool runs_own_stem(const World& world) { return world.gpu() && kernels::has_stem_kernels(); }

}  // namespace

TEST_CASE("BatchNorm with every epilogue matches float64", "[gpu][kernels]") {
  NEEDS_GPU();
  for (const Sizes& sizes : {Sizes{1, 8, 3, 5}, Sizes{3, 24, 17, 9}, Sizes{5, 64, 23, 22},
                             Sizes{2, 296, 9, 11}, Sizes{3, 1152, 7, 7}}) {
    for (const bool two : {false, true}) {
      check_norm(sizes, {Activation::relu, false, true, two}, true);
      check_norm(sizes, {Activation::hardswish, false, false, two}, true);
      for (const Activation activation : {Activation::none, Activation::relu, Activation::silu}) {
        for (const bool residual : {false, true}) {
          check_norm(sizes, {activation, residual, false, two}, true);
          if (!two) check_norm(sizes, {activation, residual, false, false}, false);
        }
      }
    }
    check_norm(sizes, {Activation::relu, false, true, false}, false);
    check_norm(sizes, {Activation::hardswish, false, false, false}, false);
  }
}

TEST_CASE("BatchNorm matches float64 on large batches, large means and single pixels",
          "[gpu][kernels]") {
  NEEDS_GPU();
  check_norm({9, 64, 97, 95}, {Activation::relu, true, false, true}, true);
  check_norm({9, 64, 97, 95}, {Activation::relu, false, true, true}, true);
  check_norm({8, 16, 61, 67}, {Activation::silu, false, false, false}, true, 200);
  check_norm({7, 40, 1, 1}, {Activation::relu, false, true, false}, true);
}

TEST_CASE("channels that are no multiple of 8 take the twin", "[gpu]") {
  NEEDS_GPU();
  check_norm({3, 13, 9, 7}, {Activation::silu, false, false, false}, true);
  const ConvCase test{{2, 13, 9, 7}, 5, 3, 1, 1, 1, 1};
  compare(test.name(), 4, [&](World& world) {
    const at::Tensor input = world.batch(test.input);
    world.finish({convolve(input, test.make(world))});
  });
}

TEST_CASE("an infinity in a fused layer reaches the gradients", "[gpu][kernels]") {
  NEEDS_GPU();
  const Deterministic fixed_plans;
  const bool pool = GENERATE(false, true);
  const bool in_forward = GENERATE(false, true);
  World world(at::kHalf, true);
  const ConvCase test = GENERATE(ConvCase{{2, 8, 9, 9}, 16, 3, 1, 1, 1, 1},
                                 ConvCase{{2, 4, 9, 9}, 64, 7, 2, 3, 1, 1});
  const Convolution conv = test.make(world);
  const Normalization norm = world.norm(test.filters, true);
  const at::Tensor input = world.batch(test.input, 0, false);
  if (in_forward) input[1][3][4][5].fill_(INFINITY);
  at::Tensor out;
  {
    const Autocast autocast(at::kCUDA, at::kHalf);
    out = convolve_normalize(input, conv, norm, {.activation = Activation::relu, .max_pool = pool})
              .main;
  }
  CHECK(out.isfinite().all().item<bool>() == !in_forward);
  out.backward(out.detach().clone().fill_(in_forward ? 1 : INFINITY));
  CHECK_FALSE(conv.weight.grad().isfinite().all().item<bool>());
  CHECK_FALSE(norm.weight.grad().isfinite().all().item<bool>());
}

TEST_CASE("convolutions match float64, alone and with a BatchNorm folded in", "[gpu][conv]") {
  NEEDS_GPU();
  const Deterministic fixed_plans;
  const std::vector<ConvCase> cases{
      {{2, 64, 13, 11}, 64, 3, 1, 1, 1, 1}, {{1, 16, 15, 14}, 40, 3, 2, 1, 1, 1},
      {{3, 64, 7, 7}, 128, 1, 2, 0, 1, 1},  {{2, 24, 9, 9}, 8, 3, 1, 2, 2, 1},
      {{2, 48, 11, 9}, 48, 7, 2, 3, 1, 48}, {{2, 3, 33, 30}, 64, 7, 2, 3, 1, 1},
      {{1, 1, 28, 28}, 32, 5, 2, 2, 1, 1},  {{2, 4, 10, 11}, 8, 2, 2, 0, 1, 1},
      {{2, 3, 9, 10}, 32, 3, 1, 1, 1, 1},   {{2, 6, 9, 10}, 16, 3, 2, 1, 1, 1}};
  for (const ConvCase& test : cases) {
    compare(test.name(), 4, [&](World& world) {
      const at::Tensor input = world.batch(test.input, 0, test.input[1] % 8 == 0);
      const Convolution conv = test.make(world);
      world.finish(
          {world.gpu() ? fast_path::convolve(input, conv).value() : convolve(input, conv)});
    });
    for (const bool residual : {false, true}) {
      compare(test.name() + " folded", 6, [&](World& world) {
        const c10::NoGradGuard no_grad;
        const at::Tensor input = world.batch(test.input);
        const Convolution conv = test.make(world);
        const Normalization norm = world.norm(test.filters, false);
        Epilogue then{.activation = Activation::relu};
        if (residual) then.residual = world.batch(convolve(input, conv).sizes());
        world.finish({convolve_normalize(input, conv, norm, then).main});
      });
    }
  }
}

TEST_CASE("a ResNet's first convolution matches float64", "[gpu][kernels][stem]") {
  NEEDS_GPU();
  const Deterministic fixed_plans;
  // The last has more tiles than a card has blocks.
  for (const Sizes& sizes : {Sizes{1, 3, 1, 1}, Sizes{2, 1, 28, 29}, Sizes{3, 4, 32, 64},
                             Sizes{2, 2, 67, 35}, Sizes{131, 3, 35, 67}}) {
    const ConvCase test{sizes, 64, 7, 2, sizes[1] == 2 ? 0 : 3, 1, 1};
    compare(test.name(), 4, [&](World& world) {
      const at::Tensor input = world.batch(sizes, 0.5, false);
      world.finish({convolve(input, test.make(world))});
    });
  }
}

TEST_CASE("a ResNet's whole stem matches float64", "[gpu][kernels][stem]") {
  NEEDS_GPU();
  const bool two_consumers = GENERATE(false, true);
  for (const Sizes& sizes : {Sizes{9, 3, 1, 1}, Sizes{2, 1, 28, 29}, Sizes{3, 4, 32, 64},
                             Sizes{2, 2, 67, 35}, Sizes{131, 3, 37, 67}}) {
    const ConvCase test{sizes, 64, 7, 2, sizes[1] == 2 ? 0 : 3, 1, 1};
    compare(test.name(), 6, [&](World& world) {
      // Small whole numbers leave the convolution exact, so both pools choose the same winners.
      const at::Tensor input = world.batch(sizes, 0.25, false).round();
      const Convolution conv = test.make(world);
      conv.weight.detach().sign_();
      const Normalization norm = world.norm(64, true);
      const Epilogue then{.activation = Activation::relu, .max_pool = true};
      const Features out = runs_own_stem(world)
                               ? fast_path::train_stem(input, conv, norm, then).value()
                               : convolve_normalize(input, conv, norm, then);
      world.finish(two_consumers ? Tensors{out.main, out.skip} : Tensors{out.skip});
    });
  }
}

TEST_CASE("the stem's variance is accurate around a large mean", "[gpu][kernels][stem]") {
  NEEDS_GPU();
  World world(at::kHalf, true);
  const Autocast autocast(at::kCUDA, at::kHalf);
  const at::Tensor input = world.batch({67, 3, 71, 93}, 300, false);
  const Convolution conv{.weight = world.weight({64, 3, 7, 7}, 0.1), .stride = 2};
  Normalization norm = world.norm(64, true);
  norm.momentum = 1;
  convolve_normalize(input, conv, norm, {.activation = Activation::relu, .max_pool = true});
  const at::Tensor exact = convolve(input, conv).to(at::kDouble);
  CHECK(norm.running_mean.to(at::kDouble).allclose(exact.mean({0, 2, 3}), 1e-5, 1e-4));
  CHECK(norm.running_var.to(at::kDouble).allclose(exact.var({0, 2, 3}), 1e-3, 0));
}

TEST_CASE("a layer of class scores matches float64", "[gpu][conv]") {
  NEEDS_GPU();
  for (const ConvCase& test :
       {ConvCase{{8, 32, 13, 7}, 11, 1, 1, 0, 1, 1}, ConvCase{{1, 16, 2, 4}, 1, 1, 1, 0, 1, 1}}) {
    compare(test.name(), 4, [&](World& world) {
      const at::Tensor input = world.batch(test.input);
      Convolution conv = test.make(world);
      if (test.filters > 1) conv.bias = world.weight(test.filters);
      world.finish(
          {world.gpu() ? fast_path::convolve(input, conv).value() : convolve(input, conv)});
    });
  }
}

TEST_CASE("the 2 x 2 max-pool matches float64, ties included, and keeps a NaN",
          "[gpu][kernels][pool]") {
  NEEDS_GPU();
  for (const Sizes& sizes : {Sizes{1, 8, 1, 1}, Sizes{3, 32, 22, 15}, Sizes{2, 296, 7, 8}}) {
    // Around 200, 16 bits hold few different values.
    for (const double mean : {0, 200}) {
      compare(c10::str(at::IntArrayRef(sizes)), 0.01, [&](World& world) {
        const at::Tensor input = world.batch(sizes, mean);
        world.finish({world.gpu() ? fast_path::max_pool_2x2(input).value() : max_pool_2x2(input)});
      });
    }
  }
  const at::Tensor input = World(at::kHalf, true).batch({1, 8, 2, 2}, 0, false);
  for (int corner = 0; corner < 4; ++corner) input[0][corner][corner / 2][corner % 2].fill_(NAN);
  CHECK(max_pool_2x2(input).isnan().sum().item<int>() == 4);
}

TEST_CASE("depthwise convolutions match float64", "[gpu][kernels][depthwise]") {
  NEEDS_GPU();
  for (const Sizes& sizes : {Sizes{1, 8, 1, 1}, Sizes{3, 144, 29, 26}, Sizes{2, 296, 6, 11},
                             Sizes{5, 1152, 7, 7}, Sizes{4, 32, 64, 67}}) {
    for (const int64_t side : {3, 5, 7}) {
      for (const int64_t stride : {1, 2}) {
        const ConvCase test{sizes, sizes[1], side, stride, side / 2, 1, sizes[1]};
        compare(test.name(), 4, [&](World& world) {
          const at::Tensor input = world.batch(sizes);
          world.finish({convolve(input, test.make(world))});
        });
      }
    }
  }
}

TEST_CASE("a searched plan is right, and a weight may be shared and accumulated into",
          "[gpu][search]") {
  NEEDS_GPU();
  const test::TempDir cache;
  setenv("FERRY_CACHE_DIR", cache.path().c_str(), 1);
  compare("shared weight", 6, [&](World& world) {
    const at::Tensor input = world.batch({8, 32, 20, 20});
    const Convolution conv{.weight = world.weight({32, 32, 3, 3}, 0.06), .padding = 1};
    for (int pass = 0; pass < 2; ++pass)
      world.finish({convolve(convolve(input, conv), conv), conv.weight * 8});
  });
  unsetenv("FERRY_CACHE_DIR");
}

TEST_CASE("squeeze-and-excitation matches float64", "[gpu][kernels]") {
  NEEDS_GPU();
  const bool relu = GENERATE(false, true);
  const GateActivations kinds{relu, GENERATE(false, true)};
  for (const Sizes& sizes : {Sizes{1, 8, 1, 1}, Sizes{3, 144, 29, 27}, Sizes{5, 672, 7, 7}}) {
    compare(c10::str(at::IntArrayRef(sizes)), 4, [&](World& world) {
      const at::Tensor input = world.batch(sizes, 0.5);
      const Convolution reduce{world.weight({6, sizes[1], 1, 1}, 0.1), world.weight(6)};
      const Convolution expand{world.weight({sizes[1], 6, 1, 1}, 0.5), world.weight(sizes[1])};
      world.finish({world.gpu() ? fast_path::squeeze_excite(input, reduce, expand, kinds).value()
                                : gate_channels(input, reduce, expand, kinds)});
    });
  }
}

TEST_CASE("upsampling and concatenation match float64", "[gpu][kernels]") {
  NEEDS_GPU();
  for (const Sizes& sizes : {Sizes{1, 8, 1, 1}, Sizes{3, 32, 22, 15}, Sizes{2, 24, 7, 8}}) {
    compare(c10::str(at::IntArrayRef(sizes)), 4, [&](World& world) {
      const at::Tensor coarse = world.batch({sizes[0], 40, (sizes[2] + 1) / 2, (sizes[3] + 1) / 2});
      const at::Tensor skip = world.batch(sizes);
      world.finish({world.gpu() ? fast_path::upsample_concat(coarse, skip).value()
                                : upsample_concat(coarse, skip)});
    });
  }
}

TEST_CASE("asking a fused layer for a second derivative is an error", "[gpu]") {
  NEEDS_GPU();
  World world(at::kHalf, true);
  const at::Tensor out = normalize(world.batch({2, 8, 3, 3}), world.norm(8, true)).main;
  CHECK_THROWS_AS(out.sum().backward({}, true, /*create_graph=*/true), Error);
}

}  // namespace ferry
