#include <fmt/core.h>

#include <cctype>
#include <cstdlib>

#include <ferry/base/error.h>
#include <ferry/image/detail/codecs.h>
#include <ferry/image/detail/exif.h>

namespace ferry::detail {
namespace {

uint32_t little(Bytes file, uint64_t offset, int length) {
  return number_at(file, offset, length, false);
}

OtherHeader bmp_header(Bytes file) {
  const uint32_t header_bytes = little(file, 14, 4);
  if (header_bytes == 12) return {"BMP", little(file, 18, 2), little(file, 20, 2)};
  OtherHeader header{"BMP", little(file, 18, 4),
                     std::abs(int64_t{static_cast<int32_t>(little(file, 22, 4))})};
  const uint32_t bits = little(file, 28, 2);
  const uint32_t stated = little(file, 46, 4);
  if (bits <= 8) header.palette.resize(stated > 0 && stated < 256 ? stated : 1U << bits);
  for (size_t index = 0; index < header.palette.size(); ++index) {
    const uint32_t colour = little(file, uint64_t{14} + header_bytes + 4 * index, 3);
    header.palette[index] = {static_cast<uint8_t>(colour >> 16), static_cast<uint8_t>(colour >> 8),
                             static_cast<uint8_t>(colour), 255};
  }
  return header;
}

OtherHeader webp_header(Bytes file) {
  if (has_text(file, 12, "VP8 ")) {
    return {"WebP", little(file, 26, 2) & 0x3FFF, little(file, 28, 2) & 0x3FFF};
  }
  if (has_text(file, 12, "VP8L")) {
    const uint32_t sides = little(file, 21, 4);
    return {"WebP", (sides & 0x3FFF) + 1, (sides >> 14 & 0x3FFF) + 1, 1, true};
  }
  OtherHeader header{"WebP", little(file, 24, 3) + 1, little(file, 27, 3) + 1, 1, true};
  for (uint64_t chunk = 12; chunk + 8 <= file.size();) {
    const uint64_t length = little(file, chunk + 4, 4);
    if (has_text(file, chunk, "ANIM"))
      throw InputError("an animated WebP, which has no single picture");
    if (has_text(file, chunk, "EXIF"))
      header.orientation = exif_orientation(file.subspan(chunk + 8));
    chunk += 8 + length + length % 2;
  }
  return header;
}

OtherHeader pnm_header(Bytes file) {
  size_t at = 2;
  const auto next_number = [&] {
    for (bool in_comment = false; at < file.size(); ++at) {
      in_comment = file[at] == '#' || (in_comment && file[at] != '\n');
      if (!in_comment && std::isspace(file[at]) == 0) break;
    }
    int64_t number = 0;
    for (; at < file.size() && std::isdigit(file[at]) != 0 && number <= INT32_MAX; ++at) {
      number = number * 10 + (file[at] - '0');
    }
    return number;
  };
  return {"PNM", next_number(), next_number()};
}

const char* unreadable_format(Bytes file) {
  if (has_text(file, 4, "jP  ")) return "a JPEG 2000";
  if (has_text(file, 4, "JXL ") || has_text(file, 0, "\xFF\x0A")) return "a JPEG XL";
  return nullptr;
}

}  // namespace

OtherHeader read_other_header(Bytes file) {
  if (file.empty()) throw InputError("an empty file");
  if (has_text(file, 0, "BM")) return bmp_header(file);
  if (has_text(file, 0, "RIFF") && has_text(file, 8, "WEBP")) return webp_header(file);
  if (file.size() > 2 && file[0] == 'P' && file[1] >= '1' && file[1] <= '6') {
    return pnm_header(file);
  }
  if (const char* format = unreadable_format(file)) {
    throw InputError(fmt::format("{} image, which Ferry cannot read", format));
  }
  if (has_text(file, 0, "version https://git-lfs")) {
    throw InputError("a Git LFS pointer in place of the image (run `git lfs pull`)");
  }
  throw InputError("not an image in any known format");
}

}  // namespace ferry::detail
