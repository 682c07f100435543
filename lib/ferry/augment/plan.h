// How a batch is made from pixels, in the form that is uploaded, and the last steps of making it.
// The CPU and the CUDA kernels both include this.
#pragma once

#include <cstdint>

#include <ferry/image/filter.h>

namespace ferry {

// The right and bottom edges are outside it.
struct Box {
  int32_t left = 0;
  int32_t top = 0;
  int32_t right = 0;
  int32_t bottom = 0;

  FERRY_HOST_DEVICE bool empty() const { return right <= left || bottom <= top; }
  FERRY_HOST_DEVICE bool contains(int x, int y) const {
    return x >= left && x < right && y >= top && y < bottom;
  }
};

struct SamplePlan {
  // The crop's first pixel.
  const uint8_t* pixels = nullptr;
  int32_t stride = 0;
  Mapping mapping;
  // Zeroed after normalising.
  Box erased;
};

// The class at a pixel of an output of that size, or kVoid.
FERRY_HOST_DEVICE int class_at(const SamplePlan& plan, int pixel_bytes, int width, int height,
                               int x, int y) {
  const int column = nearest_at(plan.mapping.x, plan.mapping.flip_x ? width - 1 - x : x);
  const int row = nearest_at(plan.mapping.y, plan.mapping.flip_y ? height - 1 - y : y);
  if (column < 0 || row < 0) return kVoid;
  return plan.pixels[int64_t{row} * plan.stride + (column + 1) * pixel_bytes - 1];
}

// Each sample takes from the one before it, and the first from the last.
struct Mix {
  // How much it takes: of every pixel (MixUp), or if there is a patch (CutMix), of the area.
  float share = 0;
  Box patch;
};

// A byte becomes byte * gain + bias.
struct PixelScaling {
  float gain[kMaxChannels];
  float bias[kMaxChannels];
};

// A batch of images that lack only normalising, erasing and mixing.
struct Unfinished {
  const uint8_t* images;
  // Null where nothing is erased.
  const SamplePlan* plans;
  int count;
  int64_t pixels_each;
  int width;
  PixelScaling normalization;
  Mix mix;

  template <int Channels>
  FERRY_HOST_DEVICE void finish(int sample, int x, int y, float (&out)[Channels]) const {
    const int partner = sample == 0 ? count - 1 : sample - 1;
    normalise(mix.patch.contains(x, y) ? partner : sample, x, y, out);
    if (mix.share == 0 || !mix.patch.empty()) return;
    float other[Channels];
    normalise(partner, x, y, other);
    for (int c = 0; c < Channels; ++c) out[c] += (other[c] - out[c]) * mix.share;
  }

 private:
  template <int Channels>
  FERRY_HOST_DEVICE void normalise(int sample, int x, int y, float (&out)[Channels]) const {
    const uint8_t* pixel = images + (sample * pixels_each + int64_t{y} * width + x) * Channels;
    const bool erased = plans != nullptr && plans[sample].erased.contains(x, y);
    for (int c = 0; c < Channels; ++c) {
      out[c] = erased ? 0 : pixel[c] * normalization.gain[c] + normalization.bias[c];
    }
  }
};

}  // namespace ferry
