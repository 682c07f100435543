#pragma once

#include <cstdint>
#include <optional>
#include <span>

namespace ferry::detail {

// An unsigned number of `length` bytes; 0 if it lies past the end.
uint32_t number_at(std::span<const uint8_t> bytes, uint64_t offset, int length, bool big_endian);

// The first directory of a TIFF file, or of an EXIF block, which has the same form.
class TiffTags {
 public:
  static constexpr int kWidth = 256;
  static constexpr int kHeight = 257;
  static constexpr int kOrientation = 274;

  explicit TiffTags(std::span<const uint8_t> bytes);

  std::optional<uint32_t> find(int tag) const;
  bool has_more_pages() const;

 private:
  uint32_t number(uint64_t offset, int length) const {
    return number_at(bytes_, offset, length, big_endian_);
  }

  std::span<const uint8_t> bytes_;
  bool big_endian_;
  uint64_t entries_start_ = 0;
  uint64_t entries_end_ = 0;
};

// From 1 to 8; 1 where the block has none.
int exif_orientation(std::span<const uint8_t> exif);

}  // namespace ferry::detail
