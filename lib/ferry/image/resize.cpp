#include <ferry/image/resize.h>

#include <algorithm>
#include <array>

namespace ferry {
namespace {

// The taps of every output column, with their weights one after another.
struct Columns {
  Columns(Axis axis, int width, bool flip) {
    taps.reserve(width);
    for (int x = 0; x < width; ++x) {
      const Taps& column = taps.emplace_back(taps_at(axis, flip ? width - 1 - x : x));
      for (int tap = 0; tap < column.count; ++tap) weights.push_back(column.weight(tap));
    }
  }

  std::vector<Taps> taps;
  std::vector<int16_t> weights;
};

void blend_rows(ImageView source, const Taps& rows, int32_t* __restrict sums,
                uint8_t* __restrict blended) {
  const size_t length = source.row_bytes();
  std::fill_n(sums, length, 0);
  for (int tap = 0; tap < rows.count; ++tap) {
    const uint8_t* __restrict row = source.row(rows.first + tap);
    const auto weight = static_cast<int16_t>(rows.weight(tap));
    for (size_t i = 0; i < length; ++i) sums[i] += weight * static_cast<int16_t>(row[i]);
  }
  for (size_t i = 0; i < length; ++i) blended[i] = round_weighted(sums[i]);
}

template <int Channels>
void blend_columns(const uint8_t* __restrict row, const Columns& columns,
                   uint8_t* __restrict target) {
  const int16_t* weight = columns.weights.data();
  for (const Taps& column : columns.taps) {
    int32_t sums[Channels] = {};
    const uint8_t* pixel = row + column.first * Channels;
    for (int tap = 0; tap < column.count; ++tap, ++weight, pixel += Channels) {
      for (int c = 0; c < Channels; ++c) sums[c] += *weight * pixel[c];
    }
    for (const int32_t sum : sums) *target++ = round_weighted(sum);
  }
}

void blend_many_columns(const uint8_t* __restrict row, const Columns& columns, int channels,
                        uint8_t* __restrict target) {
  const int16_t* weight = columns.weights.data();
  for (const Taps& column : columns.taps) {
    // There may be a mask besides the channels.
    int32_t sums[kMaxChannels + 1] = {};
    const uint8_t* pixel = row + column.first * channels;
    for (int tap = 0; tap < column.count; ++tap, ++weight, pixel += channels) {
      for (int c = 0; c < channels; ++c) sums[c] += *weight * pixel[c];
    }
    for (int c = 0; c < channels; ++c) *target++ = round_weighted(sums[c]);
  }
}

void resample_mask(ImageView source, const Mapping& mapping, Size size, int pixel_bytes,
                   uint8_t* target) {
  std::vector<int32_t> columns(size.width);
  for (int x = 0; x < size.width; ++x) {
    columns[x] = nearest_at(mapping.x, mapping.flip_x ? size.width - 1 - x : x);
  }
  for (int y = 0; y < size.height; ++y) {
    const int row = nearest_at(mapping.y, mapping.flip_y ? size.height - 1 - y : y);
    for (const int32_t column : columns) {
      target += pixel_bytes;
      target[-1] =
          row < 0 || column < 0 ? kVoid : source.row(row)[(column + 1) * source.channels - 1];
    }
  }
}

}  // namespace

void resample(ImageView source, const Mapping& mapping, Size size, uint8_t* target, bool has_mask) {
  const Columns columns(mapping.x, size.width, mapping.flip_x);
  std::vector<int32_t> sums(source.row_bytes());
  std::vector<uint8_t> blended(source.row_bytes());
  constexpr std::array kBlendColumns{blend_columns<1>, blend_columns<2>, blend_columns<3>,
                                     blend_columns<4>};
  for (int y = 0; y < size.height; ++y) {
    const Taps rows = taps_at(mapping.y, mapping.flip_y ? size.height - 1 - y : y);
    const uint8_t* row = source.row(rows.first);
    if (rows.count != 1) {
      blend_rows(source, rows, sums.data(), blended.data());
      row = blended.data();
    }
    uint8_t* out = target + int64_t{y} * size.width * source.channels;
    if (source.channels <= std::ssize(kBlendColumns)) {
      kBlendColumns[source.channels - 1](row, columns, out);
    } else {
      blend_many_columns(row, columns, source.channels, out);
    }
  }
  if (has_mask) resample_mask(source, mapping, size, source.channels, target);
}

ImageView attach_mask(ImageView image, ImageView mask, Image& target) {
  uint8_t* const pixels = target.reshape(image.size, image.channels + 1);
  uint8_t* out = pixels;
  for (int y = 0; y < image.size.height; ++y) {
    const uint8_t* in = image.row(y);
    for (int x = 0; x < image.size.width; ++x, ++out) {
      for (int c = 0; c < image.channels; ++c) *out++ = *in++;
    }
  }
  resample_mask(mask, stretch(mask.size, image.size), image.size, image.channels + 1, pixels);
  return target.view();
}

Size reduced_size(Size size, int factor) {
  return {(size.width + factor - 1) / factor, (size.height + factor - 1) / factor};
}

ImageView reduce(ImageView source, int factor, Image& target) {
  if (factor == 1) return source;
  const Size size = reduced_size(source.size, factor);
  const int channels = source.channels;
  uint8_t* out = target.reshape(size, channels);
  std::vector<uint32_t> sums(source.row_bytes());
  for (int top = 0; top < source.size.height; top += factor) {
    const int rows = std::min(factor, source.size.height - top);
    std::ranges::fill(sums, 0);
    for (int y = top; y < top + rows; ++y) {
      const uint8_t* row = source.row(y);
      for (size_t i = 0; i < sums.size(); ++i) sums[i] += row[i];
    }
    for (int left = 0; left < source.size.width; left += factor) {
      const int columns = std::min(factor, source.size.width - left);
      const uint32_t count = rows * columns;
      for (int c = 0; c < channels; ++c) {
        uint32_t sum = count / 2;
        for (int x = left; x < left + columns; ++x) sum += sums[x * channels + c];
        *out++ = sum / count;
      }
    }
  }
  return target.view();
}

}  // namespace ferry
