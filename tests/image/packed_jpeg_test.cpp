#include <ferry/base/error.h>
#include <ferry/image/jpeg/packer.h>
#include <ferry/image/jpeg/portion.h>
#include <ferry/image/resize.h>

#include "image/jpeg_files.h"
#include "image/references.h"

using namespace ferry;
using namespace ferry::test;

namespace {

class BothDecoders {
 public:
  // Returns whether the file could be packed. If so, its whole and a part are compared at each
  // size.
  bool agree_on(const std::string& text) {
    const std::vector<uint8_t> file(text.begin(), text.end());
    std::optional<jpeg::Scan> scan;
    input_error_of([&] { scan = jpeg::find_scan(file); });
    const jpeg::Packed* whole = scan ? packer_.pack(*scan) : nullptr;
    if (whole == nullptr) return false;
    for (const int reduction : {1, 2, 4, 8}) {
      if (!jpeg::can_decode(whole->frame, reduction)) continue;
      const Size size = reduced_size(jpeg::upright_size(whole->frame), reduction);
      compare(file, *whole, {reduction, Rect::whole(size)}, 3);
      compare(file, *whole, {reduction, random_part(size, random_)}, random_.chance(0.2) ? 1 : 3);
    }
    return true;
  }

 private:
  static void compare(const std::vector<uint8_t>& file, const jpeg::Packed& whole, Portion portion,
                      int channels) {
    jpeg::Job job = jpeg::make_job(whole.frame, portion, channels);
    const jpeg::Excerpt excerpt(whole, job);
    // Each has its exact size, so that a sanitizer sees any use beyond it.
    std::vector<uint8_t> rows(excerpt.bytes());
    std::vector<uint8_t> planes(job.plane_bytes());
    std::vector<uint8_t> pixels(job.pixel_bytes());
    excerpt.copy_to(rows.data());
    job.file = reinterpret_cast<const jpeg::Packed*>(rows.data());
    job.planes = planes.data();
    job.pixels = pixels.data();
    jpeg::run(job);

    ImageDecoder libjpeg({.channels = channels});
    const Rect region = portion.region;
    CAPTURE(portion.reduction, region.x, region.y, region.width, region.height, channels);
    const bool same = pixels == packed(libjpeg.decode(file, [&](Size) { return portion; }));
    CHECK(same);
  }

  jpeg::Packer packer_;
  KeyedRandom random_{1};
};

}  // namespace

TEST_CASE("a packed JPEG of any ordinary kind gives libjpeg's bytes") {
  BothDecoders decoders;
  for (uint64_t seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    CHECK(decoders.agree_on(make_jpeg(ordinary_kind(seed, 1, 150), seed)));
  }
}

TEST_CASE("other kinds of JPEG are not packed") {
  BothDecoders decoders;
  const Size size{70, 50};
  CHECK_FALSE(decoders.agree_on(make_jpeg({.size = size, .progressive = true})));
  CHECK_FALSE(decoders.agree_on(make_jpeg({.size = size, .across = 4, .down = 1})));
  CHECK_FALSE(decoders.agree_on(make_jpeg({.size = size, .across = 1, .down = 2})));
  const std::string whole = make_jpeg({.size = size});
  CHECK_FALSE(decoders.agree_on(whole.substr(0, whole.size() - 2)));
  CHECK_FALSE(decoders.agree_on(whole.substr(0, whole.size() - 100) + "\xFF\xD9"));
  // A phone's motion photo has a video after the image.
  CHECK(decoders.agree_on(whole + "\xFF\xFFvideo"));
}

TEST_CASE("a damaged JPEG is not packed, or gives libjpeg's bytes") {
  BothDecoders decoders;
  int accepted = 0;
  for (uint64_t seed = 0; seed < 1500; ++seed) {
    CAPTURE(seed);
    accepted += decoders.agree_on(damaged_jpeg(make_jpeg(ordinary_kind(seed, 20, 80)), seed));
  }
  CHECK(accepted > 750);
  CHECK(accepted < 1300);
}

TEST_CASE("real JPEGs give libjpeg's bytes when packed") {
  const auto [archive, ordinary] = GENERATE(table<const char*, int>(
      {{"photos.tar", 250}, {"imagenette.tar", 2500}, {"formats.tar.gz", 24}}));
  const std::vector<std::string> files = real_jpegs(archive);
  SKIP_UNLESS(!files.empty(), "needs the real photos");
  BothDecoders decoders;
  CHECK(std::ranges::count_if(files, [&](const auto& file) { return decoders.agree_on(file); }) ==
        ordinary);
}
