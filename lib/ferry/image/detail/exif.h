#pragma once

#include <cstdint>
#include <span>

namespace ferry::detail {

// Returns an unsigned number of `length` bytes, or 0 if it lies past the end.
uint32_t number_at(std::span<const uint8_t> bytes, uint64_t offset, int length, bool big_endian);

// From 1 to 8; 1 where the block has none.
int exif_orientation(std::span<const uint8_t> exif);

}  // namespace ferry::detail
