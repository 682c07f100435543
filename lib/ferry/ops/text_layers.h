// The layers of BERT, on the tokens of a batch laid end to end. As in transformer.h, they run
// Ferry's kernels where those fit, and otherwise ATen's operators.
#pragma once

#include <ferry/ops/transformer.h>

namespace ferry {

// Says where the tokens of padded texts lie in a matrix with one row for each token. Rows after the
// last token repeat it, and nothing reads their results.
struct Packing {
  // `mask` is texts x places, and is 1 for each token. The matrix has `rows` rows.
  Packing(const at::Tensor& mask, int64_t rows);

  // Takes texts x places, and returns a value for each row.
  at::Tensor pack(const at::Tensor& padded) const {
    return padded.flatten().index_select(0, sources);
  }
  // Returns the row of each text's first token.
  at::Tensor first_tokens(const at::Tensor& matrix) const;

  at::Tensor mask;
  // Each text's first row, and then the number of tokens, as int32.
  at::Tensor starts;
  // For each row: its place in its text, and its index in the flattened mask.
  at::Tensor places;
  at::Tensor sources;
};

// Attention within each text. `qkv` is rows x 3C, and the result is rows x C.
at::Tensor packed_attention(const at::Tensor& qkv, const Packing& packing, int64_t heads,
                            double dropout);

// Returns the LayerNorm of `stream + dropout(values + bias)`. `skip` holds it in full precision.
Features dropout_add_layer_norm(const at::Tensor& stream, const at::Tensor& values,
                                const at::Tensor& bias, const LayerNormalization& norm,
                                double dropout);

}  // namespace ferry
