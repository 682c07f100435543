// What transformers' files say of a BERT or a DistilBERT, apart from its weights.
#pragma once

#include <array>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <ferry/text/word_piece.h>

namespace ferry {

// The defaults are BERT-base's.
struct BertConfig {
  // DistilBERT has other names, no token types, and another head.
  bool is_distilled = false;
  int vocabulary = 30'522;
  int positions = 512;
  int token_types = 2;
  int layers = 12;
  int width = 768;
  int heads = 12;
  int hidden_width = 3072;
  double eps = 1e-12;
  double dropout = 0.1;
  double attention_dropout = 0.1;
  double head_dropout = 0.1;
};

// Their contents, by name.
using TextModelFiles = std::map<std::string, std::string>;

inline constexpr std::array kTextModelFiles{"config.json", "tokenizer_config.json",
                                            "tokenizer.json", "vocab.txt"};

// Returns those of them that are there.
TextModelFiles read_text_model_files(const std::filesystem::path& folder);

struct TextModel {
  // A model or a tokenizer that Ferry lacks is an InputError that names it, and `shown`.
  TextModel(const TextModelFiles& files, const std::string& shown);

  // Returns files from which transformers loads a classifier with these outputs.
  TextModelFiles files(const std::vector<std::string>& outputs,
                       const std::string& problem_type) const;
  // Differs between any two whose results may.
  std::string fingerprint() const;

  BertConfig config;
  std::shared_ptr<const WordPiece> tokenizer;
};

}  // namespace ferry
