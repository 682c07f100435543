// The inverse DCT of a block, at full size or reduced, with the results of libjpeg-turbo on x86-64.
// A damaged file can overflow that library's 16-bit lanes, so this wraps and saturates where it
// does. The CPU and the CUDA kernels both include this.
#pragma once

#include <type_traits>

#include <ferry/image/jpeg/packed.h>

#ifdef __CUDACC__
#define FERRY_UNROLL _Pragma("unroll")
#else
#define FERRY_UNROLL
#endif

namespace ferry::jpeg {

using Line = int32_t[kBlockSide];

template <int Bits>
FERRY_HOST_DEVICE int32_t wrap(int32_t value) {
  return static_cast<int32_t>(static_cast<uint32_t>(value) << (32 - Bits)) >> (32 - Bits);
}

FERRY_HOST_DEVICE int32_t clamp(int32_t value, int32_t low, int32_t high) {
  const int32_t raised = value < low ? low : value;
  return raised > high ? high : raised;
}

// Sums of these may wrap.
FERRY_HOST_DEVICE uint32_t times(int32_t value, int32_t factor) {
  return static_cast<uint32_t>(value) * static_cast<uint32_t>(factor);
}

// From eight frequencies to `Side` samples, less `Shift` bits. The factors have 13 fraction bits.
template <int Side, int Shift>
FERRY_HOST_DEVICE void transform(const Line& in, int32_t (&out)[Side]) {
  constexpr uint32_t kHalf = 1U << (Shift - 1);
  uint32_t even[Side / 2];
  uint32_t odd[Side / 2];
  if constexpr (Side == 8) {
    const uint32_t sum = times(wrap<16>(in[0] + in[4]), 1 << 13) + kHalf;
    const uint32_t difference = times(wrap<16>(in[0] - in[4]), 1 << 13) + kHalf;
    const uint32_t outer = times(in[2], 10703) + times(in[6], 4433);
    const uint32_t inner = times(in[2], 4433) - times(in[6], 10704);
    even[0] = sum + outer;
    even[1] = difference + inner;
    even[2] = difference - inner;
    even[3] = sum - outer;
    const int32_t high = wrap<16>(in[3] + in[7]);
    const int32_t low = wrap<16>(in[1] + in[5]);
    const uint32_t first = times(high, 9633) + times(low, 6437);
    const uint32_t second = times(low, 9633) - times(high, 6436);
    odd[0] = first + times(in[1], 4926) - times(in[7], 7373);
    odd[1] = second + times(in[3], 4177) - times(in[5], 20995);
    odd[2] = first - times(in[3], 20995) - times(in[5], 4176);
    odd[3] = second - times(in[1], 7373) - times(in[7], 4927);
  } else if constexpr (Side == 4) {
    const uint32_t mean = times(in[0], 1 << 14) + kHalf;
    const uint32_t outer = times(in[2], 15137) - times(in[6], 6270);
    even[0] = mean + outer;
    even[1] = mean - outer;
    odd[0] = times(in[1], 20995) + times(in[3], 7373) - times(in[5], 4926) - times(in[7], 4176);
    odd[1] = times(in[1], 8697) - times(in[3], 17799) + times(in[5], 11893) - times(in[7], 1730);
  } else {
    even[0] = times(in[0], 1 << 15) + kHalf;
    odd[0] = times(in[1], 29692) - times(in[3], 10426) + times(in[5], 6967) - times(in[7], 5906);
  }
  FERRY_UNROLL
  for (int i = 0; i < Side / 2; ++i) {
    out[i] = static_cast<int32_t>(even[i] + odd[i]) >> Shift;
    out[Side - 1 - i] = static_cast<int32_t>(even[i] - odd[i]) >> Shift;
  }
}

FERRY_HOST_DEVICE uint8_t to_sample(int32_t value) { return clamp(value + 128, 0, 255); }

// Writes `Side` rows of `Side` samples at `target`, which is aligned to `Side`. `block` is
// dequantised. Bit `i` of `rows_used` says whether row `i` had any coefficient.
template <int Side>
FERRY_HOST_DEVICE void inverse_dct(const Line (&block)[kBlockSide], uint32_t rows_used,
                                   uint8_t* target, int stride) {
  constexpr int kHalvings = Side == 8 ? 0 : Side == 4 ? 1 : 2;
  using Row =
      std::conditional_t<Side == 8, uint64_t, std::conditional_t<Side == 4, uint32_t, uint16_t>>;
  // The library's shortcut for a block that is the same all the way down wraps instead.
  const bool is_flat = Side > 2 && (rows_used & (Side == 8 ? 0xFE : 0xEE)) == 0;
  Line rows[Side];
  FERRY_UNROLL
  for (int x = 0; x < kBlockSide; ++x) {
    Line column;
    FERRY_UNROLL
    for (int y = 0; y < kBlockSide; ++y) column[y] = block[y][x];
    if (is_flat) column[0] = wrap<14>(column[0]);
    int32_t samples[Side];
    transform<Side, 11 + kHalvings>(column, samples);
    FERRY_UNROLL
    for (int y = 0; y < Side; ++y) {
      rows[y][x] = Side == 2 && x == 0 ? samples[y] : clamp(samples[y], INT16_MIN, INT16_MAX);
    }
  }
  FERRY_UNROLL
  for (int y = 0; y < Side; ++y, target += stride) {
    int32_t samples[Side];
    transform<Side, 18 + kHalvings>(rows[y], samples);
    Row row = 0;
    FERRY_UNROLL
    for (int x = 0; x < Side; ++x) row |= static_cast<Row>(to_sample(samples[x])) << 8 * x;
    *reinterpret_cast<Row*>(target) = row;
  }
}

// Returns the one sample of a block at an eighth of its size.
FERRY_HOST_DEVICE uint8_t mean_sample(int32_t dequantised_dc) {
  return to_sample(wrap<10>((dequantised_dc + 4) >> 3));
}

}  // namespace ferry::jpeg
