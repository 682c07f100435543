#include <map>

#include <ferry/image/detail/codecs.h>

#include "target.h"

namespace ferry::fuzz {
namespace {

// An uncompressed TIFF of 4 x 4 pixels, with `tags` in place of the usual ones.
std::string tiff_with(std::map<uint16_t, uint32_t> tags) {
  constexpr uint32_t kDataBytes = 512;
  const bool tiled = tags.contains(322);
  tags.insert({{256, 4}, {257, 4}, {258, 8}, {259, 1}, {262, 1}, {277, 1}});
  tags.insert({{tiled ? 324 : 273, 8}, {tiled ? 325 : 279, kDataBytes}});
  std::string file = "II*";
  const auto append = [&](uint32_t value, int bytes) {
    for (int at = 0; at < bytes; ++at) file += static_cast<char>(value >> 8 * at);
  };
  append(0, 1);
  append(8 + kDataBytes, 4);
  for (uint32_t at = 0; at < kDataBytes; ++at) append(at * 7 % 61, 1);
  append(tags.size(), 2);
  for (const auto& [tag, value] : tags) {
    for (const uint32_t word : {tag | 4U << 16, 1U, value}) append(word, 4);
  }
  append(0, 4);
  return file;
}

}  // namespace

std::vector<std::string> seeds() {
  using namespace std::string_literals;
  return {
      tiff_with({{274, 6}}),
      tiff_with({{258, 1}, {262, 0}}),
      tiff_with({{258, 12}, {277, 5}}),
      tiff_with({{258, 16}, {262, 2}, {277, 4}, {338, 1}}),
      tiff_with({{258, 64}, {339, 3}, {277, 2}}),
      tiff_with({{258, 16}, {339, 2}, {322, 16}, {323, 16}}),
      tiff_with({{262, 5}, {277, 4}}),
      "GIF89a\1\0\1\0\x80\0\0\0\0\0\xFF\xFF\xFF!\xF9\4\1\0\0\0\0,\0\0\0\0\1\0\1\0\0\2\2D\1\0;"s};
}

void check(std::string_view input) {
  const detail::Bytes file = as_bytes(input);
  if (!input.starts_with("II") && !input.starts_with("MM") && !input.starts_with("GIF")) return;
  const ImageHeader header = read_image_header(file);
  // A large image is as lawful, and only slower.
  if (header.size.area() > 4096) return;
  const ImageFacts facts = examine_image(file);
  for (const int channels : {3, std::min(facts.channels(), kMaxChannels)}) {
    ImageDecoder decoder({.channels = channels, .background = 255});
    const ImageView image = decoder.decode(file);
    require(image.size == header.upright_size(), "an image has the size that its header gives");
    require(image.channels == channels, "an image has the channels that were asked for");
  }
}

}  // namespace ferry::fuzz
