#include <cstring>

#include <ferry/base/error.h>
#include <ferry/image/decode.h>
#include <ferry/image/encode.h>
#include <ferry/image/resize.h>

#include "image/references.h"

using namespace ferry;
using namespace ferry::test;

namespace {

constexpr const char* kScript = "tests/image/references.py";

// The cache holds whole images, and without it only the crop is decoded.
void check_parts_match_whole(const std::vector<uint8_t>& file) {
  KeyedRandom random({file.size()});
  ImageDecoder whole_decoder;
  ImageDecoder part_decoder;
  for (const int reduction : {1, 2, 4, 16}) {
    const ImageView whole = whole_decoder.decode(file, [&](Size size) {
      return Portion{reduction, Rect::whole(reduced_size(size, reduction))};
    });
    for (int round = 0; round < 3; ++round) {
      const Rect rect = random_part(whole.size, random);
      CAPTURE(reduction, rect.x, rect.y, rect.width, rect.height);
      const ImageView part =
          part_decoder.decode(file, [&](Size /*size*/) { return Portion{reduction, rect}; });
      const bool same = packed(part) == packed(whole.part(rect));
      CHECK(same);
    }
  }
}

void check_against(const References& references) {
  ImageDecoder decoder;
  for (const std::string& line : references.lines) {
    INFO(line);
    std::istringstream words(line);
    std::string name;
    int width = 0;
    std::string rest;
    std::getline(words >> name >> width >> std::ws, rest);
    const std::vector<uint8_t> file = references.bytes(name);
    if (width == 0) {
      const auto corner = [](Size /*size*/) { return Portion{1, {0, 0, 1, 1}}; };
      CHECK_CONTAINS(input_error_of([&] { decoder.decode(file, corner); }), rest);
      continue;
    }
    const ImageView image = decoder.decode(file);
    CHECK(image.size.width == width);
    CHECK(examine_image(file).size == image.size);
    CHECK(Difference(packed(image), references.bytes(name + ".rgb")).largest <= std::stoi(rest));
    check_parts_match_whole(file);
  }
}

void check_bands_against(const References& references) {
  for (const std::string& line : references.lines) {
    INFO(line);
    std::istringstream words(line);
    std::string name;
    words >> name;
    DecodeOptions options{.ranges = {}};
    for (double low = 0, high = 0; words >> low >> high;) options.ranges.push_back({low, high});
    options.channels = static_cast<int>(options.ranges.size());
    ImageDecoder decoder(options);
    const Difference apart(packed(decoder.decode(references.bytes(name))),
                           references.bytes(name + ".rgb"));
    // A value halfway between two levels may round either way.
    CHECK(apart.largest <= 1);
    CHECK(apart.share < 0.02);
  }
}

}  // namespace

TEST_CASE("TIFFs of every layout and kind of number give tifffile's bands") {
  const References references(kScript, {"tiffs"});
  SKIP_UNLESS(references, kNeedsPython);
  check_bands_against(references);
}

TEST_CASE("satellite images give tifffile's bands") {
  SKIP_UNLESS(exists(real_data("bands.tar.gz")), "needs bands.tar.gz");
  const References references(kScript, {"bands", real_data("bands.tar.gz")});
  SKIP_UNLESS(references, kNeedsPython);
  CHECK(references.lines.size() == 4);
  check_bands_against(references);
}

TEST_CASE("files of every kind decode as PIL decodes them, or are refused by name") {
  const References references(kScript, {"made"});
  SKIP_UNLESS(references, kNeedsPython);
  check_against(references);
}

TEST_CASE("PngSuite, the EXIF orientations and unusual JPEGs decode to their expected pixels") {
  SKIP_UNLESS(exists(real_data("formats.tar.gz")), "needs formats.tar.gz");
  const References references(kScript, {"formats", real_data("formats.tar.gz")});
  SKIP_UNLESS(references, kNeedsPython);
  CHECK(references.lines.size() > 180);
  check_against(references);
}

TEST_CASE("ImageNet's photos decode as PIL decodes them") {
  SKIP_UNLESS(exists(real_data("photos.tar")), "needs photos.tar");
  const References references(kScript, {"photos", real_data("photos.tar")});
  SKIP_UNLESS(references, kNeedsPython);
  check_against(references);
}

TEST_CASE("a damaged file is decoded or refused, whichever part is asked for") {
  const References references(kScript, {"made"});
  SKIP_UNLESS(references, kNeedsPython);
  ImageDecoder decoder;
  KeyedRandom random({1});
  for (const char* name : {"JPEG-RGB", "JPEG-progressive", "JPEG-restarts", "PNG-turned-6"}) {
    for (int round = 0; round < 150; ++round) {
      std::vector<uint8_t> file = references.bytes(name);
      file[random.below(round % 2 == 0 ? 700 : file.size())] = random.next();
      if (round % 5 == 0) file.resize(random.below(file.size()));
      const std::string whole = input_error_of([&] { decoder.decode(file); });
      const std::string part = input_error_of([&] {
        decoder.decode(file, [&](Size size) { return Portion{1, random_part(size, random)}; });
      });
      CHECK(whole == part);
    }
  }
}

TEST_CASE("a PNG that Ferry writes reads back, and turns grey by PIL's weights") {
  const std::vector<uint8_t> pixels{255, 0, 0, 0, 255, 0, 0, 0, 255, 200, 200, 200};
  const std::string png = encode_png(ImageView::packed(pixels.data(), {2, 2}, 3));
  const std::vector<uint8_t> file(png.begin(), png.end());
  CHECK(packed(ImageDecoder().decode(file)) == pixels);
  CHECK(packed(ImageDecoder({.channels = 1}).decode(file)) ==
        std::vector<uint8_t>{76, 150, 29, 200});
}

TEST_CASE("reducing averages squares, and what is left of them at the edges") {
  const std::vector<uint8_t> pixels{0, 10, 100, 20, 31, 200, 7, 9, 50};
  Image storage;
  CHECK(packed(reduce(ImageView::packed(pixels.data(), {3, 3}, 1), 2, storage)) ==
        std::vector<uint8_t>{15, 150, 8, 50});
}

TEST_CASE("resizing keeps white white at any scale") {
  const int from = GENERATE(1, 7, 224, 225, 9000, 65'535);
  const int to = GENERATE(16, 224, 8192);
  const std::vector<uint8_t> white(from, 255);
  std::vector<uint8_t> resized(to);
  resample(ImageView::packed(white.data(), {from, 1}, 1), stretch({from, 1}, {to, 1}), {to, 1},
           resized.data());
  CAPTURE(from, to);
  CHECK(*std::ranges::min_element(resized) >= (from / to < 100 ? 255 : 250));
}
