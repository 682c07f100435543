// The decoding of a part of a packed JPEG, in two stages whose items are independent: each run
// becomes samples in three planes, and then each pixel is made from the planes.
// The CPU and the CUDA kernels both include this.
#pragma once

#include <ferry/image/jpeg/idct.h>

namespace ferry::jpeg {

// Returns the first byte of a word as its highest.
FERRY_HOST_DEVICE uint32_t from_big_endian(uint32_t word) {
#ifdef __CUDA_ARCH__
  return __byte_perm(word, 0, 0x0123);
#else
  return __builtin_bswap32(word);
#endif
}

class BitReader {
 public:
  FERRY_HOST_DEVICE BitReader(const uint32_t* word, int bit)
      : next_(word + 3),
        high_(from_big_endian(word[0])),
        low_(from_big_endian(word[1])),
        ahead_(word[2]),
        used_(bit) {}

  // Returns the next 32 bits.
  FERRY_HOST_DEVICE uint32_t peek() const { return (uint64_t{high_} << 32 | low_) << used_ >> 32; }

  FERRY_HOST_DEVICE void skip(int bits) {
    used_ += bits;
    if (used_ < 32) return;
    used_ -= 32;
    high_ = low_;
    low_ = from_big_endian(ahead_);
    ahead_ = *next_++;
  }

  FERRY_HOST_DEVICE void skip_to_byte() { skip(-used_ & 7); }

 private:
  const uint32_t* next_;
  uint32_t high_;
  uint32_t low_;
  // It is loaded early, to hide the wait for memory.
  uint32_t ahead_;
  int used_;
};

// A file's tables in the form that is fastest to use.
struct Tables {
  static constexpr int kShortBits = 10;

  struct alignas(4) Coefficient {
    int16_t quantiser;
    int16_t place;
  };

  HuffmanCode codes[4];
  // What `find` gives for each code of up to `kShortBits`, and 0 for longer ones.
  uint16_t short_codes[4][1 << kShortBits];
  Coefficient coefficients[3][kCoefficients];

  // Several threads share the work.
  FERRY_HOST_DEVICE void fill(const Packed& file, int thread, int threads) {
    const int count = file.frame.components == 1 ? 2 : 4;
    for (int i = thread; i < count * static_cast<int>(sizeof(HuffmanCode)); i += threads) {
      reinterpret_cast<uint8_t*>(codes)[i] = reinterpret_cast<const uint8_t*>(file.codes)[i];
    }
    for (int code = 0; code < count; ++code) {
      for (int bits = thread; bits < 1 << kShortBits; bits += threads) {
        const uint32_t found = file.codes[code].find(bits << (kLongestCode - kShortBits));
        short_codes[code][bits] = found >> 8 <= kShortBits ? found : 0;
      }
    }
    for (int i = thread; i < kCoefficients; i += threads) {
      const auto place = static_cast<int16_t>(place_in_block(i));
      for (int c = 0; c < 3; ++c) coefficients[c][i] = {file.quantisers[c][i], place};
    }
  }

  FERRY_HOST_DEVICE uint32_t find(int code, uint32_t bits) const {
    const uint32_t found = short_codes[code][bits >> (32 - kShortBits)];
    return found != 0 ? found : codes[code].find<kShortBits>(bits >> (32 - kLongestCode));
  }
};

// A block's coefficients are held in pairs, `Stride` pairs apart, so that on a GPU each thread has
// a bank of shared memory to itself. They are zero between blocks.
struct alignas(4) Pair {
  int16_t values[2];
};

// The samples of one component under the runs that are decoded.
struct Plane {
  // From the start of the job's planes.
  uint32_t offset;
  int32_t stride;
  // Of each block: 8, or less in a reduced image.
  int32_t side;
};

// A place among the luma samples, or a step from one to another.
struct Point {
  int32_t x;
  int32_t y;
};

struct Job {
  const Packed* file;
  uint8_t* planes;
  // Upright and packed.
  uint8_t* pixels;
  int32_t width;
  int32_t height;
  // 1 or 3.
  int32_t channels;
  int32_t components;

  // The first run that is decoded, and how many there are across and down.
  Point first_run;
  Point runs;
  Plane luma;
  Plane blue;
  Plane red;

  // The luma of the first pixel, and the steps to the next one on the right and below.
  Point origin;
  Point right;
  Point down;
  // 1 where chroma has half as many samples as luma.
  Point chroma_shift;
  // Chroma is not interpolated past the picture's last sample.
  Point last_chroma;

  FERRY_HOST_DEVICE int run_count() const { return runs.x * runs.y; }
  size_t plane_bytes() const {
    return components == 1 ? blue.offset : size_t{red.offset} + (red.offset - blue.offset);
  }
  size_t pixel_bytes() const { return static_cast<size_t>(width) * height * channels; }
};

// Returns which rows of the block have coefficients. The packer has found every code valid.
template <int Stride>
FERRY_HOST_DEVICE uint32_t read_block(BitReader& reader, const Tables& tables, int component,
                                      int32_t& dc, Pair* pairs) {
  const int dc_code = component == 0 ? 0 : 2;
  const Tables::Coefficient* coefficients = tables.coefficients[component];
  uint32_t bits = reader.peek();
  uint32_t found = tables.find(dc_code, bits);
  int size = found & 15;
  dc = wrap<16>(dc + signed_value(bits << (found >> 8), size));
  reader.skip((found >> 8) + size);
  pairs[0].values[0] = static_cast<int16_t>(dc * coefficients[0].quantiser);

  uint32_t rows_used = 0;
  for (int index = 1; index < kCoefficients; ++index) {
    bits = reader.peek();
    found = tables.find(dc_code + 1, bits);
    size = found & 15;
    const int zeros = found >> 4 & 15;
    reader.skip((found >> 8) + size);
    if (size == 0 && zeros != 15) break;
    index += zeros;
    if (size == 0) continue;
    const Tables::Coefficient coefficient = coefficients[index % kCoefficients];
    pairs[(coefficient.place >> 1) * Stride].values[coefficient.place & 1] =
        static_cast<int16_t>(signed_value(bits << (found >> 8), size) * coefficient.quantiser);
    rows_used |= 1U << (coefficient.place >> 3);
  }
  return rows_used;
}

template <int Stride>
FERRY_HOST_DEVICE void take_block(Pair* pairs, Line (&block)[kBlockSide]) {
  FERRY_UNROLL
  for (int y = 0; y < kBlockSide; ++y) {
    FERRY_UNROLL
    for (int x = 0; x < kBlockSide; x += 2, pairs += Stride) {
      const Pair pair = *pairs;
      *pairs = {};
      block[y][x] = pair.values[0];
      block[y][x + 1] = pair.values[1];
    }
  }
}

// The first stage, for one of the job's `run_count()` runs.
template <int Stride>
FERRY_HOST_DEVICE void decode_run(const Job& job, const Tables& tables, int number, Pair* pairs) {
  const Packed& file = *job.file;
  const Frame frame = file.frame;
  const Point place{number % job.runs.x, number / job.runs.x};
  const int row = job.first_run.y + place.y;
  const int column = job.first_run.x + place.x;
  const Run run = file.runs()[row * frame.runs_per_row() + column - file.first_run];
  BitReader reader(file.words() + (run.bit / 32 - file.first_word), run.bit % 32);
  // The components take turns at the front, which keeps these in registers.
  int32_t dc = run.dc[0];
  int32_t next_dc = run.dc[1];
  int32_t last_dc = run.dc[2];

  const int first_mcu = column * frame.mcus_per_run();
  const int mcus = clamp(frame.mcu_columns() - first_mcu, 0, frame.mcus_per_run());
  for (int mcu = 0; mcu < mcus; ++mcu) {
    if (frame.restart_interval > 0 &&
        (row * frame.mcu_columns() + first_mcu + mcu) % frame.restart_interval == 0) {
      reader.skip_to_byte();
      dc = next_dc = last_dc = 0;
    }
    for (int i = 0; i < frame.luma_blocks() + frame.components - 1; ++i) {
      const int component = clamp(i + 1 - frame.luma_blocks(), 0, 2);
      const uint32_t rows_used = read_block<Stride>(reader, tables, component, dc, pairs);
      Line block[kBlockSide];
      take_block<Stride>(pairs, block);

      const Plane plane = component == 0 ? job.luma : component == 1 ? job.blue : job.red;
      Point at{place.x * frame.mcus_per_run() + mcu, place.y};
      if (component == 0) at = {at.x * frame.luma_across + i % 2, at.y * frame.luma_down + i / 2};
      uint8_t* target = job.planes + plane.offset + (at.y * plane.stride + at.x) * plane.side;
      if (plane.side == 8) {
        inverse_dct<8>(block, rows_used, target, plane.stride);
      } else if (plane.side == 4) {
        inverse_dct<4>(block, rows_used, target, plane.stride);
      } else if (plane.side == 2) {
        inverse_dct<2>(block, rows_used, target, plane.stride);
      } else {
        *target = mean_sample(dc * tables.coefficients[component][0].quantiser);
      }
      if (frame.components > 1 && i + 1 >= frame.luma_blocks()) {
        const int32_t finished = dc;
        dc = next_dc;
        next_dc = last_dc;
        last_dc = finished;
      }
    }
  }
}

// Returns the chroma at a luma sample, by libjpeg's triangle filter.
FERRY_HOST_DEVICE int32_t chroma_at(const Job& job, const uint8_t* plane, Point luma) {
  const Point near{luma.x >> job.chroma_shift.x, luma.y >> job.chroma_shift.y};
  const uint8_t* row = plane + near.y * job.blue.stride;
  // At an eighth of the size, libjpeg only repeats samples.
  if (job.chroma_shift.x == 0 || job.luma.side == 1) return row[near.x];
  const int is_right = luma.x & 1;
  const int far_x = clamp(near.x + 2 * is_right - 1, 0, job.last_chroma.x);
  const int32_t in_row = 3 * row[near.x] + row[far_x];
  if (job.chroma_shift.y == 0) return (in_row + 1 + is_right) >> 2;
  row = plane + clamp(near.y + 2 * (luma.y & 1) - 1, 0, job.last_chroma.y) * job.blue.stride;
  return (3 * in_row + 3 * row[near.x] + row[far_x] + 8 - is_right) >> 4;
}

// The second stage, for one pixel.
FERRY_HOST_DEVICE void make_pixel(const Job& job, int x, int y) {
  const Point at{job.origin.x + x * job.right.x + y * job.down.x,
                 job.origin.y + x * job.right.y + y * job.down.y};
  const int32_t luma = job.planes[at.y * job.luma.stride + at.x];
  int32_t red = luma;
  int32_t green = luma;
  int32_t blue = luma;
  if (job.components > 1) {
    constexpr int32_t kHalf = 1 << 15;
    const int32_t cb = chroma_at(job, job.planes + job.blue.offset, at) - 128;
    const int32_t cr = chroma_at(job, job.planes + job.red.offset, at) - 128;
    red = clamp(luma + ((91881 * cr + kHalf) >> 16), 0, 255);
    green = clamp(luma + ((kHalf - 22554 * cb - 46802 * cr) >> 16), 0, 255);
    blue = clamp(luma + ((116130 * cb + kHalf) >> 16), 0, 255);
  }
  uint8_t* pixel = job.pixels + (y * job.width + x) * job.channels;
  if (job.channels == 1) {
    pixel[0] = grey_of(red, green, blue);
  } else {
    pixel[0] = red;
    pixel[1] = green;
    pixel[2] = blue;
  }
}

// A job in a list that the GPU runs together.
struct ListedJob : Job {
  static constexpr int kRunsPerGroup = 128;
  static constexpr int kTileSide = 32;

  // If this is set, a third stage resizes the pixels into it.
  uint8_t* resized;
  Mapping resize;
  // How many groups of runs, and tiles of pixels, the jobs before this one have.
  int32_t groups_before;
  int32_t tiles_before;

  int groups() const { return divide_up(run_count(), kRunsPerGroup); }
  int tiles() const { return divide_up(width, kTileSide) * divide_up(height, kTileSide); }
};

struct JobList {
  const ListedJob* jobs = nullptr;
  int count = 0;
  int groups = 0;
  int tiles = 0;
  // Of every resized image. They are 0 if no job resizes.
  int resized_width = 0;
  int resized_height = 0;
};

}  // namespace ferry::jpeg
