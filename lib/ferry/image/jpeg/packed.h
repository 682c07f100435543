// A JPEG in the form that can be decoded in parallel, and in part. Ferry notes where each short run
// of blocks begins in the compressed data, so that no run has to wait for the one before it.
// The CPU and the CUDA kernels both include this.
#pragma once

#include <cstddef>
#include <cstdint>

#include <ferry/image/filter.h>

namespace ferry::jpeg {

constexpr int kBlockSide = 8;
constexpr int kCoefficients = kBlockSide * kBlockSide;
constexpr int kLongestCode = 16;

FERRY_HOST_DEVICE int divide_up(int count, int each) { return (count + each - 1) / each; }

// The picture as it is stored. An MCU is JPEG's minimum coded unit: some blocks of luma, and then
// one block for each kind of chroma.
struct Frame {
  uint16_t width = 0;
  uint16_t height = 0;
  // In MCUs. With 0, the file has no restart markers.
  uint16_t restart_interval = 0;
  // 1 or 3.
  uint8_t components = 0;
  // The luma blocks of an MCU: 1 x 1, 2 x 1 or 2 x 2.
  uint8_t luma_across = 1;
  uint8_t luma_down = 1;
  // One of EXIF's eight ways to store a picture.
  uint8_t orientation = 1;

  FERRY_HOST_DEVICE int mcu_columns() const { return divide_up(width, kBlockSide * luma_across); }
  FERRY_HOST_DEVICE int mcu_rows() const { return divide_up(height, kBlockSide * luma_down); }
  FERRY_HOST_DEVICE int luma_blocks() const { return luma_across * luma_down; }
  // A run has 8 to 12 blocks. Shorter runs would fit a crop more closely, but need a larger index.
  FERRY_HOST_DEVICE int mcus_per_run() const { return components == 1 ? 8 : 4 / luma_across; }
  FERRY_HOST_DEVICE int runs_per_row() const { return divide_up(mcu_columns(), mcus_per_run()); }
};

// The state of the decoder at the start of a run.
struct Run {
  uint32_t bit;
  int16_t dc[3];
};

struct HuffmanCode {
  // As 16 bits, every code of up to `i + 1` bits is less than `limits[i]`.
  uint16_t limits[kLongestCode];
  // A code of `i + 1` bits plus `offsets[i]` is the place of its symbol, modulo 256.
  uint8_t offsets[kLongestCode];
  uint8_t symbols[256];

  // Returns `length << 8 | symbol` for the code that starts `bits`, or 0 if none does. The code is
  // known to be longer than `Skipped` bits.
  template <int Skipped = 0>
  FERRY_HOST_DEVICE uint32_t find(uint32_t bits) const {
    int length = Skipped + 1;
    for (int i = Skipped; i < kLongestCode; ++i) length += bits >= limits[i] ? 1 : 0;
    if (length > kLongestCode) return 0;
    return length << 8 | symbols[((bits >> (kLongestCode - length)) + offsets[length - 1]) & 255];
  }
};

// Decoders read this far past the last bit that they use.
constexpr uint32_t kSpareWords = 4;

// One stretch of memory holds this header, the runs and the words. The words are the compressed
// data, without markers or stuffed bytes. It may hold only some rows of MCUs.
struct alignas(16) Packed {
  Frame frame;
  // Of the whole file's runs and words, these are the ones at hand.
  uint32_t first_run;
  uint32_t run_count;
  uint32_t first_word;
  uint32_t word_count;
  // Luma's DC and AC codes, then chroma's.
  HuffmanCode codes[4];
  // For each component, in the order of the compressed data.
  int16_t quantisers[3][kCoefficients];

  FERRY_HOST_DEVICE const Run* runs() const { return reinterpret_cast<const Run*>(this + 1); }
  FERRY_HOST_DEVICE const uint32_t* words() const {
    return reinterpret_cast<const uint32_t*>(runs() + run_count);
  }
  size_t bytes() const {
    const size_t used = sizeof(Packed) + run_count * sizeof(Run) + word_count * sizeof(uint32_t);
    return (used + alignof(Packed) - 1) / alignof(Packed) * alignof(Packed);
  }
};

// The place in a block, row by row, of each coefficient of the compressed data.
FERRY_HOST_DEVICE int place_in_block(int zigzag) {
  const bool is_mirrored = zigzag >= kCoefficients / 2;
  int along = is_mirrored ? kCoefficients - 1 - zigzag : zigzag;
  int diagonal = 0;
  while (along > diagonal) along -= ++diagonal;
  const int row = diagonal % 2 == 1 ? along : diagonal - along;
  const int place = row * kBlockSide + diagonal - row;
  return is_mirrored ? kCoefficients - 1 - place : place;
}

// Returns the number that the first `size` of these 32 bits stand for. `size` is from 0 to 15.
FERRY_HOST_DEVICE int32_t signed_value(uint32_t bits, int size) {
  // A first bit of 0 means a negative number. No branch could predict that.
  const int32_t is_negative = ~(static_cast<int32_t>(bits) >> 31);
  return static_cast<int32_t>(bits >> 1 >> (31 - size)) + (is_negative & (1 - (1 << size)));
}

}  // namespace ferry::jpeg
