#include <ferry/image/detail/codecs.h>
#include <ferry/image/detail/exif.h>

#include "target.h"

namespace ferry::fuzz {

using namespace std::string_literals;

std::vector<std::string> seeds() {
  const std::string exif =
      "II*\0\x08\0\0\0\x03\0"
      "\0\x01\x03\0\x01\0\0\0\x20\0\0\0"
      "\x01\x01\x04\0\x01\0\0\0\x10\0\0\0"
      "\x12\x01\x03\0\x01\0\0\0\x06\0\0\0"
      "\0\0\0\0"s;
  return {"P6 # note\n3 2 255 ", "BM\0\0\0\0\0\0\0\0\0\0\0\0\x28\0\0\0\x05\0\0\0\x04\0\0\0"s,
          "RIFF\0\0\0\0WEBPVP8X\x0A\0\0\0\0\0\0\0\x07\0\0\x07\0\0EXIF\x32\0\0\0"s + exif};
}

void check(std::string_view input) {
  const int orientation = detail::exif_orientation(as_bytes(input));
  require(orientation >= 1 && orientation <= 8, "an orientation is one of the eight");
  const detail::OtherHeader header = detail::read_other_header(as_bytes(input));
  detail::checked_image_size(header.width, header.height);
  require(header.orientation >= 1 && header.orientation <= 8, "so is a header's");
}

}  // namespace ferry::fuzz
