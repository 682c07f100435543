#include <ferry/image/detail/tiff_tags.h>

#include <cstring>

namespace ferry::detail {
namespace {

constexpr int kEntryBytes = 12;
constexpr uint32_t kShortType = 3;

}  // namespace

uint32_t number_at(std::span<const uint8_t> bytes, uint64_t offset, int length, bool big_endian) {
  if (offset + length > bytes.size()) return 0;
  uint32_t value = 0;
  for (int i = 0; i < length; ++i) {
    value = value << 8 | bytes[offset + (big_endian ? i : length - 1 - i)];
  }
  return value;
}

TiffTags::TiffTags(std::span<const uint8_t> bytes)
    : bytes_(bytes), big_endian_(!bytes.empty() && bytes[0] == 'M') {
  const uint64_t directory = number(4, 4);
  entries_start_ = directory + 2;
  entries_end_ = entries_start_ + number(directory, 2) * kEntryBytes;
}

std::optional<uint32_t> TiffTags::find(int tag) const {
  for (uint64_t entry = entries_start_; entry < entries_end_; entry += kEntryBytes) {
    if (number(entry, 2) == static_cast<uint32_t>(tag)) {
      return number(entry + 8, number(entry + 2, 2) == kShortType ? 2 : 4);
    }
  }
  return std::nullopt;
}

bool TiffTags::has_more_pages() const { return number(entries_end_, 4) != 0; }

int exif_orientation(std::span<const uint8_t> exif) {
  if (exif.size() > 6 && std::memcmp(exif.data(), "Exif", 4) == 0) exif = exif.subspan(6);
  const uint32_t orientation = TiffTags(exif).find(TiffTags::kOrientation).value_or(1);
  return orientation >= 1 && orientation <= 8 ? static_cast<int>(orientation) : 1;
}

}  // namespace ferry::detail
