#include <ferry/ops/text_layers.h>

#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <ATen/ops/searchsorted.h>

#include <ferry/ops/detail/fast_path.h>

namespace ferry {
namespace {

// Unlike that of index_select, the gradient of `embedding` adds in a fixed order on a GPU.
at::Tensor take_rows(const at::Tensor& matrix, const at::Tensor& rows) {
  return at::embedding(matrix, rows);
}

}  // namespace

Packing::Packing(const at::Tensor& mask, int64_t rows) : mask(mask) {
  const at::Tensor ends = mask.sum(1).cumsum(0);
  const at::Tensor all_starts = at::constant_pad_nd(ends, {1, 0});
  const at::Tensor tokens = at::arange(rows, ends.options()).minimum(ends[-1].sub(1));
  const at::Tensor texts = at::searchsorted(ends, tokens, /*out_int32=*/false, /*right=*/true);
  starts = all_starts.to(at::kInt);
  places = tokens.sub(all_starts.index_select(0, texts));
  sources = places.add(texts, mask.size(1));
}

at::Tensor Packing::first_tokens(const at::Tensor& matrix) const {
  return take_rows(matrix, starts.slice(0, 0, -1));
}

at::Tensor packed_attention(const at::Tensor& qkv, const Packing& packing, int64_t heads,
                            double dropout) {
  if (may_fuse(qkv)) {
    if (auto out = fast_path::packed_attention(qkv, packing, heads, dropout)) return *out;
  }
  // Only attention itself then sees the padding.
  const int64_t texts = packing.mask.size(0);
  const int64_t places = packing.mask.size(1);
  const at::Tensor rows = at::arange(places, packing.starts.options())
                              .add(packing.starts.slice(0, 0, -1).unsqueeze(1))
                              .clamp_max(qkv.size(0) - 1);
  const std::vector<at::Tensor> parts =
      take_rows(qkv, rows).view({texts, places, 3 * heads, -1}).transpose(1, 2).chunk(3, 1);
  const at::Tensor attended = at::scaled_dot_product_attention(
      parts[0], parts[1], parts[2], packing.mask.ne(0).view({texts, 1, 1, places}), dropout);
  return take_rows(attended.transpose(1, 2).reshape({texts * places, -1}), packing.sources);
}

Features dropout_add_layer_norm(const at::Tensor& stream, const at::Tensor& values,
                                const at::Tensor& bias, const LayerNormalization& norm,
                                double dropout) {
  if (may_fuse(values)) {
    if (auto out = fast_path::dropout_add_layer_norm(stream, {values, bias}, norm, dropout))
      return *out;
  }
  const at::Tensor sum = at::dropout(values.add(bias), dropout, /*train=*/true).add(stream);
  const at::Tensor result = at::layer_norm(sum, sum.size(-1), norm.weight, norm.bias, norm.eps);
  return {result, result};
}

}  // namespace ferry
