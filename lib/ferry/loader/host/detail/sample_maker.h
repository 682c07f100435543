#pragma once

#include <atomic>
#include <memory>

#include <ferry/augment/draw.h>
#include <ferry/data/dataset.h>
#include <ferry/loader/host/detail/preparation.h>
#include <ferry/loader/host/detail/ring.h>
#include <ferry/loader/host/detail/unreadable.h>
#include <ferry/loader/host/device_decoder.h>
#include <ferry/loader/host/mask_reader.h>
#include <ferry/loader/host/pixel_store.h>

namespace ferry::detail {

// What the workers of one feed have in common.
struct FeedContext {
  // `options` are fitted, and their `prefetch` set.
  FeedContext(std::shared_ptr<const Dataset> dataset, const LoaderOptions& options, Split split,
              Delivery delivery);

  const std::shared_ptr<const Dataset> dataset;
  const Split split;
  const Contents contents;
  const Preparation preparation;
  const std::optional<MaskReader> masks;
  // For validation, without any augmentation.
  const LoaderOptions options;
  PixelStore store;
  Ring ring;
  Unreadable unreadable;
  std::atomic<bool> has_reduced = false;
};

// Stands in a batch's `samples` for one that validation could not read.
constexpr uint32_t kNoSample = UINT32_MAX;

// Takes one sample at a time from wherever it is to its row of a batch. Each worker has its own.
class SampleMaker {
 public:
  SampleMaker(FeedContext& context, DeviceDecoder* device);

  // `batch.samples[row]` names the sample, and afterwards the one that was used.
  void fill(HostBatch& batch, int row);
  // Loads the image of a batch that `fill` marked as large, and completes the batch.
  static void load_large_image(FeedContext& context, HostBatch& batch);
  // Finishes the rows that `fill` left to the device, and returns the owner of their pixels.
  std::shared_ptr<const void> decode_deferred(HostBatch& batch);
  void drop_deferred();
  // Decodes the sample into RAM, ahead of need. Returns false once there is no room.
  bool warm(uint32_t index);

  // The time spent reading since the last call.
  double take_reading_seconds() { return std::exchange(reading_seconds_, 0); }

 private:
  // A sample's crop, within the whole prepared image where that is at hand.
  struct Fetched {
    ImageView crop;
    std::optional<ImageView> whole;
    Mapping mapping;
    PixelStore::Entry cached;
    // Then there are no pixels yet: `record_` holds a JPEG of `crop.size`, of which this is wanted.
    std::optional<Rect> deferred;
    // Then nothing else is set: the image is left to `load_large_image`.
    bool is_large = false;
  };

  struct DeferredRow {
    int row;
    Rect region;
  };

  static Fetched crop_from(ImageView whole, const CropDraw& draw);
  bool leaves_for_later(int64_t pixels) const;
  CropDraw draw(Size size, const KeyedRandom& random) const;
  std::optional<Fetched> try_fetch(uint32_t index, const KeyedRandom& random);
  std::optional<Fetched> fetch_from_disk(uint32_t index, const KeyedRandom& random);
  std::optional<Fetched> try_defer(const KeyedRandom& random);
  Fetched decode(uint32_t index, const KeyedRandom& random);
  void plan(const Fetched& fetched, HostBatch& batch, int row);

  FeedContext& context_;
  const Size output_;
  const PixelFormat format_;
  bool leaves_large_images_;
  Record record_;
  ImageDecoder decoder_;
  Image prepared_;
  Image shrunk_;
  std::optional<MaskReader> masks_;
  Image masked_;
  DeviceDecoder* device_;
  std::vector<DeviceJpeg> deferred_;
  std::vector<DeferredRow> deferred_rows_;
  double reading_seconds_ = 0;
};

}  // namespace ferry::detail
