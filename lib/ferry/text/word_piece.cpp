#include <ferry/text/word_piece.h>

#include <unicase.h>
#include <unictype.h>
#include <uninorm.h>
#include <unistr.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <memory>

#include <ferry/base/error.h>

namespace ferry {
namespace {
using CodePoints = std::vector<uint32_t>;

constexpr size_t kLongestWord = 100;
constexpr std::array<std::string_view, 5> kSpecialTokens{"[CLS]", "[SEP]", "[UNK]", "[PAD]",
                                                         "[MASK]"};

// These are the blocks of ideographs that `tokenizers` lists.
bool is_chinese(uint32_t letter) {
  constexpr std::array<std::pair<uint32_t, uint32_t>, 7> kBlocks{{{0x3400, 0x4DBF},
                                                                  {0x4E00, 0x9FFF},
                                                                  {0xF900, 0xFAFF},
                                                                  {0x20000, 0x2A6DF},
                                                                  {0x2A700, 0x2B81F},
                                                                  {0x2B920, 0x2CEAF},
                                                                  {0x2F800, 0x2FA1F}}};
  return std::ranges::any_of(
      kBlocks, [&](auto block) { return letter >= block.first && letter <= block.second; });
}

bool is_invisible(uint32_t letter) {
  if (letter == '\t' || letter == '\n' || letter == '\r') return false;
  return letter == 0xFFFD ||
         uc_is_general_category_withtable(
             letter, UC_CATEGORY_MASK_Cc | UC_CATEGORY_MASK_Cf | UC_CATEGORY_MASK_Co);
}

bool is_punctuation(uint32_t letter) {
  return letter < 0x80 ? std::ispunct(static_cast<int>(letter)) != 0
                       : uc_is_general_category(letter, UC_CATEGORY_P);
}

// Takes what a function of libunistring has allocated. Pass `size` by reference, since that sets
// it.
CodePoints take_code_points(uint32_t* letters, const size_t& size) {
  if (letters == nullptr) throw std::bad_alloc();
  const std::unique_ptr<uint32_t, void (*)(void*)> owner(letters, std::free);
  return {letters, letters + size};
}

CodePoints normalized(std::string_view text, const TextCleaning& cleaning) {
  CodePoints letters;
  letters.reserve(text.size());
  for (size_t at = 0; at < text.size();) {
    ucs4_t letter = 0;
    at += u8_mbtouc(&letter, reinterpret_cast<const uint8_t*>(text.data()) + at, text.size() - at);
    if (is_invisible(letter)) continue;
    if (cleaning.split_chinese && is_chinese(letter)) {
      letters.insert(letters.end(), {' ', letter, ' '});
    } else {
      letters.push_back(uc_is_property_white_space(letter) ? ' ' : letter);
    }
  }
  size_t size = 0;
  if (cleaning.strip_accents && !letters.empty()) {
    letters = take_code_points(
        u32_normalize(UNINORM_NFD, letters.data(), letters.size(), nullptr, &size), size);
    std::erase_if(letters,
                  [](uint32_t letter) { return uc_is_general_category(letter, UC_CATEGORY_Mn); });
  }
  if (!cleaning.lowercase || letters.empty()) return letters;
  // `tokenizers` lowers each letter alone, so a sigma at the end of a word gets no special form.
  std::ranges::replace(letters, uint32_t{U'Σ'}, uint32_t{U'σ'});
  return take_code_points(
      u32_tolower(letters.data(), letters.size(), nullptr, nullptr, nullptr, &size), size);
}

bool continues_letter(char byte) { return (byte & 0xC0) == 0x80; }

}  // namespace

WordPiece::WordPiece(std::vector<std::string> vocabulary, TextCleaning cleaning)
    : vocabulary_(std::move(vocabulary)), cleaning_(cleaning) {
  for (int32_t id = 0; id < std::ssize(vocabulary_); ++id) {
    const std::string_view token = vocabulary_[id];
    ids_[token] = id;
    if (token.starts_with("##")) continuations_[token.substr(2)] = id;
  }
  for (const char* token : {"[CLS]", "[SEP]", "[UNK]"}) {
    if (!ids_.contains(token)) throw InputError(std::string("its vocabulary has no ") + token);
  }
}

// Takes the longest known piece each time. A word that cannot be covered is unknown as a whole.
void WordPiece::add_pieces(const std::string& word, std::vector<int32_t>& ids) const {
  const size_t first = ids.size();
  bool is_known = word.size() - std::ranges::count_if(word, continues_letter) <= kLongestWord;
  for (size_t start = 0, end = word.size(); is_known && start < word.size();) {
    const auto& pieces = start == 0 ? ids_ : continuations_;
    if (const auto found = pieces.find(std::string_view(word).substr(start, end - start));
        found != pieces.end()) {
      ids.push_back(found->second);
      start = std::exchange(end, word.size());
    } else {
      is_known = --end > start;
    }
  }
  if (is_known) return;
  ids.resize(first);
  ids.push_back(ids_.at("[UNK]"));
}

void WordPiece::add_words(std::string_view text, std::vector<int32_t>& ids) const {
  std::string word;
  const auto end_word = [&] {
    add_pieces(word, ids);
    word.clear();
  };
  for (const uint32_t letter : normalized(text, cleaning_)) {
    const bool stands_alone = is_punctuation(letter);
    if (letter == ' ' || stands_alone) end_word();
    if (letter == ' ') continue;
    std::array<uint8_t, 4> bytes{};
    word.append(bytes.begin(), bytes.begin() + u8_uctomb(bytes.data(), letter, bytes.size()));
    if (stands_alone) end_word();
  }
  end_word();
}

// A special token that is written in the text counts as that token.
std::vector<int32_t> WordPiece::tokenize(std::string_view text) const {
  std::vector<int32_t> ids;
  for (size_t at = 0; (at = text.find('[', at)) != text.npos;) {
    const auto* const special = std::ranges::find_if(kSpecialTokens, [&](std::string_view token) {
      return text.substr(at).starts_with(token) && ids_.contains(token);
    });
    if (special == kSpecialTokens.end()) {
      ++at;
      continue;
    }
    add_words(text.substr(0, at), ids);
    ids.push_back(ids_.at(*special));
    text.remove_prefix(std::exchange(at, 0) + special->size());
  }
  add_words(text, ids);
  return ids;
}

Encoding WordPiece::encode(std::string_view texts, size_t max_tokens) const {
  const size_t end = texts.find('\0');
  const bool is_pair = end != texts.npos;
  std::vector<int32_t> first = tokenize(texts.substr(0, end));
  std::vector<int32_t> second = tokenize(is_pair ? texts.substr(end + 1) : "");
  const size_t room = std::max<size_t>(max_tokens, 3) - (is_pair ? 3 : 2);
  Encoding encoding{.ids = {ids_.at("[CLS]")}, .was_cut = first.size() + second.size() > room};
  if (encoding.was_cut) {
    const bool is_first_longer = first.size() > second.size();
    std::vector<int32_t>& shorter = is_first_longer ? second : first;
    shorter.resize(std::min(shorter.size(), room / 2));
    (is_first_longer ? first : second).resize(room - shorter.size());
  }
  const auto append = [&](const std::vector<int32_t>& ids) {
    encoding.ids.insert(encoding.ids.end(), ids.begin(), ids.end());
    encoding.ids.push_back(ids_.at("[SEP]"));
  };
  append(first);
  encoding.first_length = static_cast<int32_t>(encoding.ids.size());
  if (is_pair) append(second);
  return encoding;
}

}  // namespace ferry
