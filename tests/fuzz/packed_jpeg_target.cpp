#include <ferry/base/error.h>
#include <ferry/image/jpeg/packer.h>
#include <ferry/image/jpeg/portion.h>
#include <ferry/image/resize.h>

#include "image/jpeg_files.h"
#include "target.h"

namespace ferry::fuzz {

std::vector<std::string> seeds() {
  std::vector<std::string> files(12);
  for (size_t i = 0; i < files.size(); ++i)
    files[i] = test::make_jpeg(test::ordinary_kind(i, 9, 70));
  return files;
}

void check(std::string_view input) {
  const std::optional<jpeg::Scan> scan = jpeg::find_scan(as_bytes(input));
  static jpeg::Packer packer;
  const jpeg::Packed* whole = scan ? packer.pack(*scan) : nullptr;
  const int reduction = 1 << input.size() % 4;
  if (whole == nullptr || !jpeg::can_decode(whole->frame, reduction)) return;
  const Size size = reduced_size(jpeg::upright_size(whole->frame), reduction);
  const Portion portion{reduction, {size.width / 3, 0, size.width - size.width / 3, size.height}};
  jpeg::Job job = jpeg::make_job(whole->frame, portion, 3);
  const jpeg::Excerpt excerpt(*whole, job);
  std::vector<uint8_t> rows(excerpt.bytes());
  std::vector<uint8_t> planes(job.plane_bytes());
  std::vector<uint8_t> pixels(job.pixel_bytes());
  excerpt.copy_to(rows.data());
  job.file = reinterpret_cast<const jpeg::Packed*>(rows.data());
  job.planes = planes.data();
  job.pixels = pixels.data();
  jpeg::run(job);

  ImageDecoder libjpeg;
  std::vector<uint8_t> expected(pixels.size());
  try {
    libjpeg.decode(as_bytes(input), [&](Size /*size*/) { return portion; })
        .copy_to(expected.data());
  } catch (const InputError&) {
    require(false, "libjpeg reads every file that can be packed");
  }
  require(pixels == expected, "a packed file gives libjpeg's bytes");
}

}  // namespace ferry::fuzz
