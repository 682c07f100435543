#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <ferry/image/jpeg/code_table.h>

namespace ferry::jpeg {

// A scan's data without its markers and stuffed bytes. It may be read for 16 bytes past its end.
struct PlainScan {
  Frame frame;
  const uint8_t* data;
  // The bit at which each stretch between restart markers ends.
  std::span<const uint32_t> stretch_ends;
  // Of luma, and of chroma.
  const CodeTables* tables;

  int blocks_per_mcu() const { return frame.luma_blocks() + frame.components - 1; }
  uint32_t mcus() const { return frame.mcu_columns() * frame.mcu_rows(); }
  uint32_t mcus_per_stretch() const {
    return frame.restart_interval > 0 ? frame.restart_interval : mcus();
  }
};

// Returns the bit at which each block ends, within `storage`. It returns none unless every code is
// valid, and every stretch but the last has no more than its blocks and their padding.
std::span<const uint32_t> find_blocks(const PlainScan& scan, std::vector<uint32_t>& storage);

}  // namespace ferry::jpeg
