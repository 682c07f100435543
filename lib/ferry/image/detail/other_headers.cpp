#include <fmt/core.h>

#include <cctype>
#include <cstdlib>
#include <string_view>

#include <ferry/base/error.h>
#include <ferry/image/detail/codecs.h>
#include <ferry/image/detail/tiff_tags.h>

namespace ferry::detail {
namespace {

using namespace std::string_view_literals;

bool has(Bytes file, size_t offset, std::string_view text) {
  return offset + text.size() <= file.size() &&
         std::string_view(reinterpret_cast<const char*>(&file[offset]), text.size()) == text;
}

uint32_t little(Bytes file, uint64_t offset, int length) {
  return number_at(file, offset, length, false);
}

OtherHeader bmp_header(Bytes file) {
  const bool from_os2 = little(file, 14, 4) == 12;
  if (from_os2) return {"BMP", little(file, 18, 2), little(file, 20, 2)};
  return {"BMP", little(file, 18, 4), std::abs(int64_t{static_cast<int32_t>(little(file, 22, 4))})};
}

// OpenCV turns a TIFF upright itself.
OtherHeader tiff_header(Bytes file) {
  const TiffTags tags(file);
  if (tags.has_more_pages()) throw InputError("a TIFF with several pages");
  return {"TIFF", tags.find(TiffTags::kWidth).value_or(0),
          tags.find(TiffTags::kHeight).value_or(0)};
}

OtherHeader webp_header(Bytes file) {
  if (has(file, 12, "VP8 ")) {
    return {"WebP", little(file, 26, 2) & 0x3FFF, little(file, 28, 2) & 0x3FFF};
  }
  if (has(file, 12, "VP8L")) {
    const uint32_t sides = little(file, 21, 4);
    return {"WebP", (sides & 0x3FFF) + 1, (sides >> 14 & 0x3FFF) + 1};
  }
  OtherHeader header{"WebP", little(file, 24, 3) + 1, little(file, 27, 3) + 1};
  for (uint64_t chunk = 12; chunk + 8 <= file.size();) {
    const uint64_t length = little(file, chunk + 4, 4);
    if (has(file, chunk, "ANIM")) throw InputError("an animated WebP, which has no single picture");
    if (has(file, chunk, "EXIF")) header.orientation = exif_orientation(file.subspan(chunk + 8));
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
  if (has(file, 4, "ftypavi")) return "an AVIF";
  if (has(file, 4, "ftyphe") || has(file, 4, "ftypmif1") || has(file, 4, "ftypmsf1")) {
    return "a HEIC";
  }
  if (has(file, 0, "GIF8")) return "a GIF";
  if (has(file, 0, "II+\0"sv) || has(file, 0, "MM\0+"sv)) return "a BigTIFF";
  if (has(file, 4, "jP  ")) return "a JPEG 2000";
  if (has(file, 4, "JXL ") || has(file, 0, "\xFF\x0A")) return "a JPEG XL";
  return nullptr;
}

}  // namespace

OtherHeader read_other_header(Bytes file) {
  if (file.empty()) throw InputError("an empty file");
  if (has(file, 0, "BM")) return bmp_header(file);
  if (has(file, 0, "II*\0"sv) || has(file, 0, "MM\0*"sv)) return tiff_header(file);
  if (has(file, 0, "RIFF") && has(file, 8, "WEBP")) return webp_header(file);
  if (file.size() > 2 && file[0] == 'P' && file[1] >= '1' && file[1] <= '6') {
    return pnm_header(file);
  }
  if (const char* format = unreadable_format(file)) {
    throw InputError(fmt::format("{} image, which Ferry cannot read", format));
  }
  if (has(file, 0, "version https://git-lfs")) {
    throw InputError("a Git LFS pointer in place of the image (run `git lfs pull`)");
  }
  throw InputError("not an image in any known format");
}

}  // namespace ferry::detail
