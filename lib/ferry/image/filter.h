// The antialiased bilinear filter of PIL and torchvision. It uses integers alone, so that the CPU
// and the CUDA kernel, which both include this, give the same bytes.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define FERRY_HOST_DEVICE __host__ __device__ inline
#else
#define FERRY_HOST_DEVICE inline
#endif

namespace ferry {

// How one direction of a source maps to an output: `source` pixels are resized to `resized`, and
// the output starts at `offset` among those. What lies outside them is black.
struct Axis {
  int32_t source = 0;
  int32_t resized = 0;
  int32_t offset = 0;
  // How many source pixels, which no output pixel needs, come before the first that is at hand.
  int32_t skipped = 0;
};

// Which pixels of a source make an output, and which way round.
struct Mapping {
  Axis x;
  Axis y;
  bool flip_x = false;
  bool flip_y = false;
};

constexpr int kMaxChannels = 16;

// A mask's byte holds a class, or this.
constexpr int kVoid = 255;

// As PIL converts it.
FERRY_HOST_DEVICE uint8_t grey_of(int red, int green, int blue) {
  return (19595 * red + 38470 * green + 7471 * blue + 0x8000) >> 16;
}

constexpr int kWeightBits = 14;

// The source pixels under one output pixel. Their weights form a triangle, held with twice the
// bits of a weight.
struct Taps {
  int32_t first;
  int32_t count;
  int32_t peak;
  int32_t first_distance;
  int32_t step;

  FERRY_HOST_DEVICE int32_t weight(int tap) const {
    const int32_t distance = first_distance + tap * step;
    return (peak - (distance < 0 ? -distance : distance) + (1 << (kWeightBits - 1))) >> kWeightBits;
  }
};

FERRY_HOST_DEVICE Taps taps_at(Axis axis, int output) {
  const int64_t position = int64_t{output} + axis.offset;
  if (position < 0 || position >= axis.resized) return {0, 0, 0, 0, 0};
  if (axis.source == axis.resized) {
    return {static_cast<int32_t>(position - axis.skipped), 1, 1 << (2 * kWeightBits), 0, 0};
  }
  // In units of which a source pixel has 2 * resized, and an output pixel 2 * source.
  const int64_t step = 2 * int64_t{axis.resized};
  const int64_t reach = 2 * int64_t{axis.source > axis.resized ? axis.source : axis.resized};
  const int64_t centre = (2 * position + 1) * axis.source - axis.resized;
  const int64_t first = centre < reach ? 0 : (centre - reach) / step + 1;
  int64_t count = 0;
  int64_t total = 0;
  for (int64_t distance = first * step - centre; distance < reach && first + count < axis.source;
       distance += step, ++count) {
    total += reach - (distance < 0 ? -distance : distance);
  }
  constexpr int kSpareBits = 30;
  const int64_t unit = (int64_t{1} << (2 * kWeightBits + kSpareBits)) / total;
  const auto scaled = [unit](int64_t length) {
    return static_cast<int32_t>((length * unit + (int64_t{1} << (kSpareBits - 1))) >> kSpareBits);
  };
  return {static_cast<int32_t>(first - axis.skipped), static_cast<int32_t>(count), scaled(reach),
          scaled(first * step - centre), scaled(step)};
}

// The source pixel under the centre of an output pixel; negative where there is none.
FERRY_HOST_DEVICE int32_t nearest_at(Axis axis, int output) {
  const int64_t position = int64_t{output} + axis.offset;
  if (position < 0 || position >= axis.resized) return -1;
  return static_cast<int32_t>((2 * position + 1) * axis.source / (2 * int64_t{axis.resized})) -
         axis.skipped;
}

// From a sum of weighted bytes to a byte.
FERRY_HOST_DEVICE int32_t round_weighted(int32_t sum) {
  const int32_t value = (sum + (1 << (kWeightBits - 1))) >> kWeightBits;
  return value < 255 ? value : 255;
}

// One pixel of what `resample` gives: down the columns first, rounded, and then along the row.
template <int Channels>
FERRY_HOST_DEVICE void resample_pixel(const uint8_t* source, int64_t stride, int pixel_bytes,
                                      const Taps& columns, const Taps& rows,
                                      int32_t (&result)[Channels]) {
  for (int c = 0; c < Channels; ++c) result[c] = 0;
  const uint8_t* top = source + rows.first * stride + columns.first * pixel_bytes;
  for (int column = 0; column < columns.count; ++column, top += pixel_bytes) {
    int32_t sums[Channels] = {};
    const uint8_t* pixel = top;
    for (int row = 0; row < rows.count; ++row, pixel += stride) {
      const int32_t weight = rows.weight(row);
      for (int c = 0; c < Channels; ++c) sums[c] += weight * pixel[c];
    }
    const int32_t weight = columns.weight(column);
    for (int c = 0; c < Channels; ++c) result[c] += weight * round_weighted(sums[c]);
  }
  for (int c = 0; c < Channels; ++c) result[c] = round_weighted(result[c]);
}

}  // namespace ferry
