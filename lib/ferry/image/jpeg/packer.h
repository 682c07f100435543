#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <ferry/image/jpeg/packed.h>

namespace ferry::jpeg {

// A Huffman table as a file has it.
struct HuffmanTable {
  // How many codes have each length, from 1.
  uint8_t counts[kLongestCode] = {};
  uint8_t symbols[256] = {};

  bool operator==(const HuffmanTable&) const = default;
};

// The header of an ordinary JPEG: grey or YCbCr, in one Huffman scan at 4:4:4, 4:2:2 or 4:2:0.
struct Scan {
  Frame frame;
  // In the orders of Packed.
  HuffmanTable tables[4];
  int16_t quantisers[3][kCoefficients] = {};
  // From the start of the compressed data to the end of the file.
  std::span<const uint8_t> data;

  // About what it will take when packed.
  size_t packed_bytes() const {
    return sizeof(Packed) + sizeof(Run) * frame.runs_per_row() * frame.mcu_rows() + data.size();
  }
};

// Returns nothing for any other kind of file. A damaged header is an InputError.
std::optional<Scan> find_scan(std::span<const uint8_t> file);

// Reads through a scan without decoding it, several times as fast as decoding would be. It keeps
// its buffers from one file to the next, so each thread needs its own.
class Packer {
 public:
  // Returns null unless every code and marker is as it should be. So a packed file is safe to
  // decode without checks, and whatever is damaged is left to libjpeg. It lasts until the next
  // call.
  const Packed* pack(const Scan& scan);

 private:
  static constexpr int kWindowBits = 11;

  // All the AC symbols whose codes lie in a window of bits.
  struct Leap {
    uint8_t bits;
    // How many coefficients they stand for, plus a flag if the last symbol ends the block.
    uint8_t coefficients;
  };

  struct Code {
    std::optional<HuffmanTable> table;
    HuffmanCode code;
    // What `code.find` gives for each window, or 0 if the code is longer.
    uint16_t first[1 << kWindowBits];
    Leap leaps[1 << kWindowBits];

    bool set(const HuffmanTable& wanted, bool is_dc);
    uint32_t find(uint64_t bits) const;
  };

  class Cursor;

  std::optional<size_t> unstuff(std::span<const uint8_t> data, uint8_t* target);
  static bool skip_block(Cursor& cursor, const Code& dc_code, const Code& ac_code, int16_t& dc);
  bool index(const Frame& frame, const uint8_t* data, Run* runs) const;

  std::vector<Code> codes_;
  // Where each stretch of data between restart markers ends.
  std::vector<size_t> ends_;
  std::vector<uint8_t> buffer_;
};

}  // namespace ferry::jpeg
