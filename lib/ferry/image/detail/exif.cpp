#include <ferry/image/detail/exif.h>

#include <cstring>

namespace ferry::detail {

uint32_t number_at(std::span<const uint8_t> bytes, uint64_t offset, int length, bool big_endian) {
  if (offset + length > bytes.size()) return 0;
  uint32_t value = 0;
  for (int i = 0; i < length; ++i) {
    value = value << 8 | bytes[offset + (big_endian ? i : length - 1 - i)];
  }
  return value;
}

int exif_orientation(std::span<const uint8_t> exif) {
  constexpr int kEntryBytes = 12;
  constexpr uint32_t kOrientationTag = 274;
  constexpr uint32_t kShortType = 3;
  if (exif.size() > 6 && std::memcmp(exif.data(), "Exif", 4) == 0) exif = exif.subspan(6);
  const auto number = [&](uint64_t offset, int length) {
    return number_at(exif, offset, length, !exif.empty() && exif[0] == 'M');
  };
  const uint64_t first = uint64_t{number(4, 4)} + 2;
  const uint64_t end = first + number(first - 2, 2) * kEntryBytes;
  for (uint64_t entry = first; entry < end; entry += kEntryBytes) {
    if (number(entry, 2) != kOrientationTag) continue;
    const uint32_t code = number(entry + 8, number(entry + 2, 2) == kShortType ? 2 : 4);
    return code >= 1 && code <= 8 ? static_cast<int>(code) : 1;
  }
  return 1;
}

}  // namespace ferry::detail
