// A file's Huffman tables, in the forms that make it fast to skip through its data.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>

#include <ferry/image/jpeg/packed.h>

namespace ferry::jpeg {

// A Huffman table as a file has it.
struct HuffmanTable {
  // How many codes have each length, from 1.
  uint8_t counts[kLongestCode] = {};
  uint8_t symbols[256] = {};

  bool operator==(const HuffmanTable&) const = default;
};

constexpr int kWindowBits = 11;

// Returns at least 57 bits from that one on, at the top of a word.
inline uint64_t bits_at(const uint8_t* data, uint32_t bit) {
  uint64_t word;
  std::memcpy(&word, data + bit / 8, sizeof(word));
  return __builtin_bswap64(word) << bit % 8;
}

// What `HuffmanCode::find` returned.
struct Symbol {
  uint32_t found;

  bool is_valid() const { return found != 0; }
  int code_bits() const { return static_cast<int>(found >> 8); }
  int value_bits() const { return static_cast<int>(found & 15); }
  int bits() const { return code_bits() + value_bits(); }
  // These two are for AC symbols.
  bool ends_block() const { return value_bits() == 0 && (found & 0xF0) != 0xF0; }
  int coefficients() const { return static_cast<int>(found >> 4 & 15) + 1; }
};

// All the symbols whose codes lie in one window of bits.
struct Leap {
  // It is added to `coefficients` if the last symbol ends the block.
  static constexpr int kEndsBlock = 128;

  uint8_t bits;
  // How many they stand for. It is a whole block's worth if the first code is longer than the
  // window.
  uint8_t coefficients;
};

struct CodeTable {
  HuffmanCode code;
  // The first symbol of each window, or 0 if its code is longer.
  uint16_t first[1 << kWindowBits];
  // After a DC symbol, a leap goes on with AC symbols.
  Leap leaps[1 << kWindowBits];

  Symbol find(uint64_t bits) const {
    const uint32_t found = first[bits >> (64 - kWindowBits)];
    return {found != 0 ? found : code.find<kWindowBits>(bits >> (64 - kLongestCode))};
  }
};

// The tables of luma, or those of chroma.
class CodeTables {
 public:
  // Returns false for tables that libjpeg refuses.
  bool set(const HuffmanTable& dc_table, const HuffmanTable& ac_table);

  CodeTable dc;
  CodeTable ac;

 private:
  // A camera writes the same tables into every file.
  std::optional<std::pair<HuffmanTable, HuffmanTable>> source_;
};

}  // namespace ferry::jpeg
