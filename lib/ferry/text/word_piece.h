// BERT's tokenizer. It gives the same ids as that of Hugging Face's `tokenizers`.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace ferry {

struct TextCleaning {
  bool lowercase = true;
  bool strip_accents = true;
  // Whether each Chinese character is a word.
  bool split_chinese = true;
};

// A model's input: [CLS], a text and [SEP], and perhaps a second text and [SEP].
struct Encoding {
  std::vector<int32_t> ids;
  // How many of them come before the second text.
  int32_t first_length = 0;
  bool was_cut = false;
};

// Any thread may use it.
class WordPiece {
 public:
  // A token's id is its place in `vocabulary`. One that lacks BERT's special tokens is an
  // InputError.
  WordPiece(std::vector<std::string> vocabulary, TextCleaning cleaning);
  WordPiece(const WordPiece&) = delete;
  WordPiece& operator=(const WordPiece&) = delete;

  const std::vector<std::string>& vocabulary() const { return vocabulary_; }
  const TextCleaning& cleaning() const { return cleaning_; }

  // Takes UTF-8, with a zero byte before any second text. The longer text is cut first.
  Encoding encode(std::string_view texts, size_t max_tokens) const;

 private:
  std::vector<int32_t> tokenize(std::string_view text) const;
  void add_words(std::string_view text, std::vector<int32_t>& ids) const;
  void add_pieces(const std::string& word, std::vector<int32_t>& ids) const;

  std::vector<std::string> vocabulary_;
  TextCleaning cleaning_;
  std::unordered_map<std::string_view, int32_t> ids_;
  // The pieces that continue a word, without their "##".
  std::unordered_map<std::string_view, int32_t> continuations_;
};

}  // namespace ferry
