// The operators of text_layers.h against float64.
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/tensor.h>

#include <ferry/ops/text_layers.h>

#include "world.h"

namespace ferry {
namespace {

constexpr int64_t kHeadWidth = 64;
constexpr double kDropped = 0.25;

Packing packing_of(const Sizes& lengths, int64_t spare_rows, bool gpu) {
  const at::Tensor each = at::tensor(lengths).to(gpu ? at::kCUDA : at::kCPU);
  const at::Tensor mask =
      at::arange(std::ranges::max(lengths), each.options()).lt(each.unsqueeze(1));
  return {mask.to(at::kLong), each.sum().item<int64_t>() + spare_rows};
}

void check_fraction_kept(const at::Tensor& kept) {
  const double deviation = std::sqrt(kDropped * (1 - kDropped) / static_cast<double>(kept.numel()));
  CHECK(std::abs(kept.mean().item<double>() - (1 - kDropped)) < 5 * deviation);
}

// Each World seeds the GPU's generator anew, so its first dropout has the same mask as this one.
// With equal scores, and values that are rows of the identity, the output shows that mask.
at::Tensor attention_mask_of(int64_t tokens, int64_t heads) {
  std::vector<at::Tensor> blocks;
  for (int64_t first = 0; first < tokens; first += kHeadWidth) {
    const World seeded(at::kHalf, true);
    const Autocast autocast(at::kCUDA, at::kHalf);
    at::Tensor qkv = at::zeros({tokens, 3, heads, kHeadWidth});
    qkv.select(1, 2).copy_(
        at::eye(tokens, tokens + kHeadWidth).narrow(1, first, kHeadWidth).unsqueeze(1));
    const at::Tensor out = packed_attention(qkv.flatten(1).to(at::kCUDA, at::kHalf),
                                            packing_of({tokens}, 0, true), heads, kDropped);
    blocks.push_back(out.cpu().view({tokens, heads, kHeadWidth}).transpose(0, 1));
  }
  return at::cat(blocks, 2).narrow(2, 0, tokens).ne(0).to(at::kDouble);
}

}  // namespace

TEST_CASE("packed attention matches float64, for texts of any lengths", "[gpu][text]") {
  NEEDS_GPU();
  for (const Sizes& lengths :
       {Sizes{3}, {1, 2, 15, 16, 17}, {64, 5, 63}, {65, 128, 3, 127}, {257, 9, 130}, {401, 30}}) {
    for (const int64_t spare : {0, 37}) {
      compare(c10::str(at::IntArrayRef(lengths), " and ", spare), 6, [&](World& world) {
        const Packing packing = packing_of(lengths, spare, world.gpu());
        const int64_t rows = packing.places.size(0);
        const at::Tensor out =
            packed_attention(world.batch({rows, 9 * kHeadWidth}, 0.25), packing, 3, 0);
        REQUIRE(out.isfinite().all().item<bool>());
        world.finish({out.narrow(0, 0, rows - spare)});
      });
    }
  }
}

TEST_CASE("packed attention drops the same scores forward and backward", "[gpu][text]") {
  NEEDS_GPU();
  for (const int64_t tokens : {23, 64, 131}) {
    const at::Tensor kept = attention_mask_of(tokens, 2);
    check_fraction_kept(kept);
    CHECK_FALSE(kept[0].equal(kept[1]));
    compare(c10::str(tokens, " tokens"), 6, [&](World& world) {
      const at::Tensor qkv = world.batch({tokens, 6 * kHeadWidth}, 0.25);
      if (world.gpu()) {
        return world.finish({packed_attention(qkv, packing_of({tokens}, 0, true), 2, kDropped)});
      }
      const at::Tensor parts = qkv.view({tokens, 3, 2, kHeadWidth}).permute({1, 2, 0, 3});
      const at::Tensor weights =
          (parts[0].matmul(parts[1].mT()) / 8).softmax(2) * kept / (1 - kDropped);
      world.finish({weights.matmul(parts[2]).transpose(0, 1).flatten(1)});
    });
  }
}

TEST_CASE("dropout, the residual sum and LayerNorm match float64", "[gpu][text]") {
  NEEDS_GPU();
  for (const Sizes& sizes : {Sizes{3, 136}, {67, 768}, {4099, 40}}) {
    for (const double dropout : {0.0, kDropped}) {
      const auto compute = [&](World& world, const at::Tensor& kept) {
        const at::Tensor stream = world.weight(sizes);
        const at::Tensor values = world.batch(sizes, 1);
        const at::Tensor bias = world.weight(sizes[1]);
        const LayerNormalization norm{world.weight(sizes[1]), world.weight(sizes[1])};
        const Features out =
            world.gpu()
                ? fast_path::dropout_add_layer_norm(stream, {values, bias}, norm, dropout).value()
                : dropout_add_layer_norm(stream, (values + bias) * kept / (1 - dropout),
                                         bias.detach() * 0, norm, 0);
        world.finish({out.main, out.skip});
        return values.grad();
      };
      // A dropped value has no gradient. In bfloat16 no other gradient rounds to zero.
      World probe(at::kBFloat16, true);
      const at::Tensor kept = [&] {
        const Autocast autocast(at::kCUDA, at::kBFloat16);
        return compute(probe, {}).cpu().ne(0).to(at::kDouble);
      }();
      if (dropout > 0) check_fraction_kept(kept);
      compare(c10::str(at::IntArrayRef(sizes), ", ", dropout), 4,
              [&](World& world) { compute(world, kept); });
    }
  }
}

}  // namespace ferry
