// The operators of transformer.h against float64.
#include <cmath>

#include "world.h"

namespace ferry {
namespace {

// The widths give teams of one thread, of part of a warp and of several warps, full or not. The
// last has more rows than a card has teams.
const std::vector<Sizes> kRowSizes{{1, 1, 8},    {3, 17, 96},  {2, 33, 136}, {5, 7, 384},
                                   {3, 11, 768}, {2, 5, 1024}, {1, 3, 3072}, {7, 4099, 40}};

std::string name_of(const Sizes& sizes) { return c10::str(at::IntArrayRef(sizes)); }

}  // namespace

TEST_CASE("the residual sum and LayerNorm match float64, with any of their parts",
          "[gpu][tokens]") {
  NEEDS_GPU();
  enum Part { stream_part = 1, bias_part = 2, scale_part = 4, keep_part = 8, norm_part = 16 };
  for (const Sizes& sizes : kRowSizes) {
    for (const int parts : {0, 2, 15, 16, 19, 21, 27, 31}) {
      compare(fmt::format("{}, parts {}", name_of(sizes), parts), 4, [&](World& world) {
        const auto part = [&](Part which, const Sizes& of) {
          return (parts & which) != 0 ? world.weight(of) : at::Tensor();
        };
        const at::Tensor stream =
            part(stream_part, {parts == 19 ? 1 : sizes[0], sizes[1], sizes[2]});
        const Branch branch{world.batch(sizes, 3), part(bias_part, {sizes[2]}),
                            part(scale_part, {sizes[2]}),
                            (parts & keep_part) != 0 ? world.constant(sizes[0]) : at::Tensor()};
        const LayerNormalization norm{part(norm_part, {sizes[2]}), part(norm_part, {sizes[2]})};
        const bool has_norm = norm.weight.defined();
        const Features out = world.gpu() ? fast_path::add_layer_norm(
                                               stream, branch, has_norm ? &norm : nullptr, true)
                                               .value()
                             : has_norm ? add_layer_norm(stream, branch, norm)
                                        : add_branch(stream, branch);
        world.finish(parts == 21  ? Tensors{out.main}
                     : parts == 2 ? Tensors{out.skip}
                                  : Tensors{out.main, out.skip});
      });
    }
    compare(name_of(sizes) + " with no sum", 4, [&](World& world) {
      const Branch branch{world.batch(sizes, 50), world.weight(sizes[2])};
      const LayerNormalization norm{world.weight(sizes[2]), world.weight(sizes[2])};
      world.finish({world.gpu() ? fast_path::add_layer_norm({}, branch, &norm, false).value().main
                                : bias_layer_norm(branch.values, branch.bias, norm)});
    });
  }
}

TEST_CASE("bias and GELU match float64", "[gpu][tokens]") {
  NEEDS_GPU();
  for (const Sizes& sizes : kRowSizes) {
    compare(name_of(sizes), 2, [&](World& world) {
      const at::Tensor input = world.batch(sizes);
      const at::Tensor bias = world.weight(sizes[2], 2);
      world.finish(
          {world.gpu() ? fast_path::bias_gelu(input, bias).value() : bias_gelu(input, bias)});
    });
  }
}

TEST_CASE("linear layers and patches match float64", "[gpu][tokens]") {
  NEEDS_GPU();
  const Deterministic fixed_plans;
  for (const Sizes& sizes : kRowSizes) {
    compare(name_of(sizes), 4, [&](World& world) {
      const at::Tensor input = world.batch(sizes);
      const at::Tensor weight = world.weight({72, sizes[2]}, 0.1);
      const at::Tensor bias = sizes[0] % 2 == 1 ? world.weight(72) : at::Tensor();
      world.finish({world.gpu() ? fast_path::linear_layer(input, weight, bias).value()
                                : linear_layer(input, weight, bias)});
    });
  }
  for (const auto& [channels, side] : {std::pair{3, 14}, {3, 4}, {1, 16}, {5, 3}, {16, 2}}) {
    compare(fmt::format("patches of {} with {} channels", side, channels), 4,
            [&, channels = channels, side = side](World& world) {
              const at::Tensor images = world.batch({3, channels, 45, 33}, 0, channels % 8 == 0);
              world.finish({embed_patches(images, world.weight({24, channels, side, side}, 0.1))});
            });
  }
}

TEST_CASE("attention matches float64, for any number of tokens", "[gpu][tokens]") {
  NEEDS_GPU();
  // The last two are left to ATen.
  for (const auto& [tokens, width] : {std::pair{2, 64},
                                      {15, 64},
                                      {16, 64},
                                      {64, 64},
                                      {65, 64},
                                      {197, 64},
                                      {257, 64},
                                      {368, 64},
                                      {401, 64},
                                      {33, 32}}) {
    const Sizes sizes{2, tokens, int64_t{9} * width};
    compare(name_of(sizes), 6,
            [&](World& world) { world.finish({self_attention(world.batch(sizes, 0.25), 3)}); });
  }
}

TEST_CASE("an infinity reaches the gradients through each layer of a transformer",
          "[gpu][tokens]") {
  NEEDS_GPU();
  World world(at::kHalf, true);
  const at::Tensor input = world.batch({2, 19, 192});
  const LayerNormalization norm{world.weight(192), world.weight(192)};
  for (const at::Tensor& out : {self_attention(input, 1), bias_gelu(input, norm.bias),
                                add_layer_norm({}, {input}, norm).main}) {
    const at::Tensor gradient = out.detach().clone().zero_();
    gradient[1][18][5].fill_(INFINITY);
    input.mutable_grad().reset();
    out.backward(gradient);
    CHECK(input.grad()[0].isfinite().all().item<bool>());
    CHECK_FALSE(input.grad()[1].isfinite().all().item<bool>());
  }
}

}  // namespace ferry
