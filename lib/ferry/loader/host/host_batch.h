// A batch as the workers leave it.
#pragma once

#include <atomic>
#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include <ferry/augment/pixel_ops.h>
#include <ferry/augment/plan.h>
#include <ferry/image/image.h>
#include <ferry/image/jpeg/job.h>
#include <ferry/loader/host/cached_sample.h>

namespace ferry {

enum class Delivery {
  // The workers resize and augment. The images lack only normalising, erasing and mixing.
  rendered,
  // The workers only say where the pixels are and what to do with them, for the CUDA kernels.
  planned,
};

struct Position {
  int64_t epoch = 0;
  int64_t batch = 0;

  auto operator<=>(const Position&) const = default;
};

// Bytes on their way to the GPU, or back from it.
struct Page {
  enum class Use {
    // Pixels for this batch alone.
    crops,
    // Whole prepared images, which the GPU should keep.
    images,
    // Packed JPEGs, and the jobs that decode them.
    files,
    // Images that the GPU decodes for a tier of the host.
    returns,
  };
  uint8_t* data = nullptr;
  size_t capacity = 0;
  size_t used = 0;
  Use use = Use::crops;
  // Set where the ring had no page to give.
  std::unique_ptr<uint8_t[]> own_memory;
};

// Where a planned sample's pixels are until they have an address on the GPU.
struct Placement {
  // Negative where they have one already.
  int page = -1;
  size_t image_offset = 0;
  size_t crop_offset = 0;
  // Of what was placed.
  Size size;
};

// A sample that the GPU is to decode.
struct DeviceJpeg {
  // Of its addresses only `file` is set: to a page, or if there is nothing to upload, to the GPU.
  jpeg::ListedJob job{};

  size_t upload_bytes = 0;
  bool resizes = false;
  // Of the result, and where the crop starts in it.
  Size size;
  size_t crop_offset = 0;
  // Where its file or the result is to be kept. A tier of the host gets it through `returned`.
  Tier tier = Tier::none;
  uint8_t* returned = nullptr;

  size_t result_bytes() const { return size.area() * job.channels; }
};

struct ReturnedImage {
  uint32_t sample;
  Tier tier;
  ImageView pixels;
};

// A whole validation image of more pixels than this is a batch of its own, and is not read ahead.
constexpr int64_t kLargeImagePixels = 1 << 25;

struct HostBatch {
  Position position;
  // Among the batches of all processes, where `position` counts only this one's.
  int64_t number = 0;
  int size = 0;
  // Indices into the dataset.
  std::vector<uint32_t> samples;
  Mix mix;
  // Of each output image.
  Size extent;
  // Of the pixels that plans point to.
  PixelFormat format;
  // How many floats each sample's target has; with 0, it is one int64 label.
  size_t target_size = 0;

  // One stretch of the ring, to be uploaded in one copy, holds all the arrays that follow. Those
  // that the options do not call for are null.
  uint8_t* head = nullptr;
  size_t head_bytes = 0;
  uint8_t* targets = nullptr;
  uint8_t* mixed_targets = nullptr;
  float* mixed_shares = nullptr;
  SamplePlan* plans = nullptr;
  PixelOps* ops = nullptr;
  uint8_t* images = nullptr;
  uint8_t* masks = nullptr;
  // Whole images may have any size, so once rendered they and their masks are here instead.
  std::vector<uint8_t> whole_images;

  // Set in place of all those pixels for one large image, of `extent` and `format`.
  bool is_large = false;
  std::shared_ptr<const uint8_t> large_image;

  std::vector<Page> pages;
  std::vector<Placement> placements;
  std::vector<std::optional<DeviceJpeg>> jpegs;
  // Of the whole images among those.
  std::atomic<size_t> whole_jpeg_bytes = 0;
  // What it has for the GPU's cache.
  std::atomic<int64_t> promised_bytes = 0;
  // They are in its pages by the time the batch is released. The workers then store them.
  std::vector<ReturnedImage> returned;

  size_t target_bytes() const {
    return target_size == 0 ? sizeof(int64_t) : target_size * sizeof(float);
  }
  uint8_t* target_at(int row) const { return targets + row * target_bytes(); }
  size_t offset_of(const void* array) const { return static_cast<const uint8_t*>(array) - head; }
};

}  // namespace ferry
