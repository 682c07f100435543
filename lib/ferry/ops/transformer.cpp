#include <ferry/ops/transformer.h>

#include <ATen/ops/gelu.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/scaled_dot_product_attention.h>

#include <ferry/base/error.h>
#include <ferry/ops/detail/fast_path.h>

namespace ferry {
namespace {

at::Tensor plain_sum(const at::Tensor& stream, const Branch& branch) {
  at::Tensor sum = branch.values;
  if (branch.bias.defined()) sum = sum.add(branch.bias);
  if (branch.scale.defined()) sum = sum.mul(branch.scale);
  if (branch.keep.defined()) {
    std::vector<int64_t> sizes(sum.dim(), 1);
    sizes[0] = -1;
    sum = sum.mul(branch.keep.reshape(sizes));
  }
  return stream.defined() ? sum.add(stream) : sum;
}

Features add_and_normalize(const at::Tensor& stream, const Branch& branch,
                           const LayerNormalization* norm, bool keeps_sum) {
  if (may_fuse(branch.values)) {
    if (auto out = fast_path::add_layer_norm(stream, branch, norm, keeps_sum)) return *out;
  }
  const at::Tensor sum = plain_sum(stream, branch);
  if (norm == nullptr) return {sum, sum};
  return {at::layer_norm(sum, sum.size(-1), norm->weight, norm->bias, norm->eps), sum};
}

}  // namespace

Features add_branch(const at::Tensor& stream, const Branch& branch) {
  return add_and_normalize(stream, branch, nullptr, /*keeps_sum=*/true);
}

Features add_layer_norm(const at::Tensor& stream, const Branch& branch,
                        const LayerNormalization& norm) {
  return add_and_normalize(stream, branch, &norm, /*keeps_sum=*/true);
}

at::Tensor bias_layer_norm(const at::Tensor& input, const at::Tensor& bias,
                           const LayerNormalization& norm) {
  return add_and_normalize({}, {input, bias}, &norm, /*keeps_sum=*/false).main;
}

at::Tensor bias_gelu(const at::Tensor& input, const at::Tensor& bias) {
  if (may_fuse(input)) {
    if (auto out = fast_path::bias_gelu(input, bias)) return *out;
  }
  // An fp32 bias would widen the largest tensor of the block.
  return at::gelu(input.add(bias.to(input.scalar_type())));
}

at::Tensor linear_layer(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias) {
  if (may_fuse(input)) {
    if (auto out = fast_path::linear_layer(input, weight, bias)) return *out;
  }
  return at::linear(input, weight, bias);
}

at::Tensor embed_patches(const at::Tensor& images, const at::Tensor& weight) {
  if (may_fuse(images)) {
    if (auto out = fast_path::embed_patches(images, weight)) return *out;
  }
  return convolve(images, {.weight = weight, .stride = weight.size(2)}).permute({0, 2, 3, 1});
}

at::Tensor self_attention(const at::Tensor& qkv, int64_t heads) {
  if (qkv.dim() != 3 || heads < 1 || qkv.size(2) % (3 * heads) != 0) {
    throw Error(c10::str("self_attention cannot split ", qkv.sizes(), " into ", heads, " heads"),
                "give it N x tokens x 3C, where C is a multiple of the heads");
  }
  if (may_fuse(qkv)) {
    if (auto out = fast_path::self_attention(qkv, heads)) return *out;
  }
  const at::Tensor all = qkv.reshape({qkv.size(0), qkv.size(1), 3 * heads, -1}).transpose(1, 2);
  const auto part = [&](int64_t index) { return all.narrow(1, index * heads, heads); };
  return at::scaled_dot_product_attention(part(0), part(1), part(2)).transpose(1, 2).flatten(2);
}

}  // namespace ferry
