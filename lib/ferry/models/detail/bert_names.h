// The names that transformers gives to the layers of its two models for sequence classification.
#pragma once

#include <string>

#include <ferry/text/text_model.h>

namespace ferry {

struct BertNames {
  explicit BertNames(const BertConfig& config) : is_distilled(config.is_distilled) {}

  std::string embeddings(const std::string& part) const {
    return (is_distilled ? "distilbert.embeddings." : "bert.embeddings.") + part;
  }
  std::string pooler() const { return is_distilled ? "pre_classifier" : "bert.pooler.dense"; }

  struct Block {
    std::string query, key, value, projection, first_norm, widen, narrow, second_norm;
  };

  Block block(int index) const {
    const std::string at =
        (is_distilled ? "distilbert.transformer.layer." : "bert.encoder.layer.") +
        std::to_string(index) + ".";
    if (is_distilled) {
      return {at + "attention.q_lin",   at + "attention.k_lin",  at + "attention.v_lin",
              at + "attention.out_lin", at + "sa_layer_norm",    at + "ffn.lin1",
              at + "ffn.lin2",          at + "output_layer_norm"};
    }
    return {at + "attention.self.query",
            at + "attention.self.key",
            at + "attention.self.value",
            at + "attention.output.dense",
            at + "attention.output.LayerNorm",
            at + "intermediate.dense",
            at + "output.dense",
            at + "output.LayerNorm"};
  }

  bool is_distilled;
};

}  // namespace ferry
