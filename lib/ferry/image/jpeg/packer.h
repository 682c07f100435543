#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <ferry/image/jpeg/code_table.h>

namespace ferry::jpeg {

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
  std::optional<size_t> unstuff(std::span<const uint8_t> data, uint8_t* target);

  std::vector<CodeTables> tables_;
  // In bits.
  std::vector<uint32_t> stretch_ends_;
  std::vector<uint32_t> block_ends_;
  std::vector<uint8_t> buffer_;
};

}  // namespace ferry::jpeg
