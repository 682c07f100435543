#pragma once

#include <cmath>
#include <optional>

#include <ferry/augment/draw.h>
#include <ferry/image/jpeg/packer.h>
#include <ferry/loader/host/detail/feed_context.h>

namespace ferry::detail {

// A sample's crop, within the whole prepared image where that is at hand.
struct Fetched {
  // A JPEG that the GPU is to decode. It is `cached`, which may lie in the fetcher's own buffer.
  struct Deferred {
    Preparation::Steps steps;
    Rect crop;
    Tier tier;
  };

  ImageView crop;
  std::optional<ImageView> whole;
  Mapping mapping;
  CachedSample cached;
  // Then there are no pixels yet.
  std::optional<Deferred> deferred;
  // Then nothing else is set: the image is left to `load_large_image`.
  bool is_large = false;
};

// What a fetch may leave to others.
struct Leave {
  // The CPU can spend this long on a sample and still keep up. The GPU gets JPEGs that take longer.
  double affordable_seconds = HUGE_VAL;
  // Whether the GPU has memory for one more whole image of this batch.
  bool whole_jpegs = false;
  // Whether the sample is wanted only for the cache, which may be content with its file.
  bool pixels = false;
  bool large_images = false;
};

// Gets samples from the cache or the dataset, and gives the cache what it has room for. Each worker
// has its own. A result lasts until the next call.
class Fetcher {
 public:
  explicit Fetcher(FeedContext& context);

  // Returns nothing for a sample that is unreadable.
  std::optional<Fetched> fetch(uint32_t index, const KeyedRandom& random, Leave leave);

  // The time spent reading since the last call.
  double take_reading_seconds() { return std::exchange(reading_seconds_, 0); }

 private:
  struct Request {
    uint32_t index;
    KeyedRandom random;
    Leave leave;
  };

  CropDraw draw(Size size, const KeyedRandom& random) const;
  bool defers(const Request& request, Tier tier, double seconds) const;
  Preparation::Steps steps_for(const Request& request, Size upright) const;
  std::optional<Fetched> from_disk(const Request& request);
  Fetched from_dataset(const Request& request);
  std::optional<Fetched> try_packing(const Request& request, std::optional<Tier>& tier);
  Fetched from_packed(const Request& request, CachedSample file, Tier tier);
  Fetched prepare(uint32_t index, ImageView whole, const Preparation::Steps& steps,
                  const CropDraw& crop, Tier tier);

  FeedContext& context_;
  const PixelFormat format_;
  Record record_;
  ImageDecoder decoder_;
  jpeg::Packer packer_;
  std::vector<uint8_t> planes_;
  Image unpacked_;
  Image prepared_;
  std::optional<MaskReader> masks_;
  Image masked_;
  double reading_seconds_ = 0;
};

}  // namespace ferry::detail
