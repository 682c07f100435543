// JPEG files for tests: made by libjpeg, damaged, or real.
#pragma once

// clang-format off
#include <cstdio>  // jpeglib.h needs FILE.
#include <jpeglib.h>
// clang-format on

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <string>
#include <vector>

#include <ferry/base/files.h>
#include <ferry/image/image.h>
#include <ferry/platform/process.h>

#include "support/mutate.h"
#include "support/support.h"

namespace ferry::test {

struct JpegKind {
  Size size;
  int components = 3;
  // Luma's sampling factors.
  int across = 2;
  int down = 2;
  int quality = 75;
  int restart_interval = 0;
  int orientation = 1;
  bool optimises_codes = false;
  bool progressive = false;
};

// Smooth colours, as in a photo, with patches of noise.
inline std::string make_jpeg(const JpegKind& kind, uint64_t seed = 0) {
  jpeg_compress_struct state{};
  jpeg_error_mgr errors{};
  state.err = jpeg_std_error(&errors);
  // Low qualities give 16-bit quantisers on purpose, of which libjpeg warns.
  errors.output_message = [](j_common_ptr /*state*/) {};
  jpeg_create_compress(&state);
  unsigned char* file = nullptr;
  unsigned long length = 0;
  jpeg_mem_dest(&state, &file, &length);
  state.image_width = kind.size.width;
  state.image_height = kind.size.height;
  state.input_components = kind.components;
  state.in_color_space = kind.components == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(&state);
  jpeg_set_quality(&state, kind.quality, FALSE);
  state.comp_info[0].h_samp_factor = kind.across;
  state.comp_info[0].v_samp_factor = kind.down;
  state.restart_interval = kind.restart_interval;
  state.optimize_coding = kind.optimises_codes ? TRUE : FALSE;
  if (kind.progressive) jpeg_simple_progression(&state);
  jpeg_start_compress(&state, TRUE);
  // clang-format off
  const uint8_t exif[] = {'E', 'x', 'i', 'f', 0, 0, 'I', 'I', 42, 0, 8, 0, 0, 0, 1, 0, 0x12, 1, 3, 0,
                          1, 0, 0, 0, static_cast<uint8_t>(kind.orientation), 0, 0, 0, 0, 0, 0, 0};
  // clang-format on
  jpeg_write_marker(&state, JPEG_APP0 + 1, exif, sizeof(exif));
  KeyedRandom random({seed});
  std::vector<uint8_t> row(size_t{state.image_width} * kind.components);
  for (size_t y = 0; y < state.image_height; ++y) {
    for (size_t at = 0; at < row.size(); ++at) {
      const size_t x = at / kind.components;
      const size_t phase = x * (1 + at % kind.components) + 2 * y + 9 * seed;
      row[at] = static_cast<uint8_t>(128 + 100 * std::sin(static_cast<double>(phase) / 20));
      if ((x / 23 + y / 19) % 5 == 0) row[at] = random.next();
    }
    JSAMPROW pixels = row.data();
    jpeg_write_scanlines(&state, &pixels, 1);
  }
  jpeg_finish_compress(&state);
  jpeg_destroy_compress(&state);
  std::string bytes(file, file + length);
  std::free(file);
  return bytes;
}

// Any kind that can be packed, with sides from `smallest` to `largest`.
inline JpegKind ordinary_kind(uint64_t seed, int smallest, int largest) {
  KeyedRandom random({seed, 1});
  const auto below = [&](int count) { return static_cast<int>(random.below(count)); };
  const int sampling = below(3);
  return {
      .size = {smallest + below(largest - smallest + 1), smallest + below(largest - smallest + 1)},
      .components = below(5) == 0 ? 1 : 3,
      .across = sampling == 0 ? 1 : 2,
      .down = sampling == 2 ? 2 : 1,
      .quality = 1 + below(100),
      .restart_interval = below(3) == 0 ? 1 + below(20) : 0,
      .orientation = 1 + below(8),
      .optimises_codes = below(2) == 0};
}

// Half of them get wild quantisers instead, which keep the file valid but overflow the arithmetic.
inline std::string damaged_jpeg(std::string file, uint64_t seed) {
  if (seed % 2 == 0) return mutated(std::move(file), seed);
  KeyedRandom random({seed});
  const size_t table = file.find("\xFF\xDB") + 5;
  for (int i = 0; i < 20; ++i) file[table + random.below(64)] = static_cast<char>(random.next());
  return file;
}

// Returns none if the archive is absent.
inline std::vector<std::string> real_jpegs(const std::string& archive) {
  if (!exists(real_data(archive))) return {};
  const TempDir folder;
  run_child({"tar", "-xf", real_data(archive), "-C", folder.path()}, {.timeout_seconds = 200});
  std::vector<std::string> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder.path())) {
    if (entry.is_regular_file()) files.push_back(read_file(entry.path()));
  }
  std::erase_if(files, [](const std::string& file) { return !file.starts_with("\xFF\xD8"); });
  std::ranges::sort(files);
  return files;
}

}  // namespace ferry::test
