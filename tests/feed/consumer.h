#pragma once

#include <algorithm>
#include <deque>
#include <vector>

#include <ferry/augment/apply.h>
#include <ferry/feed/feed.h>
#include <ferry/feed/pixel_store.h>

namespace ferry::test {

struct Taken {
  std::vector<uint32_t> samples;
  std::vector<uint8_t> pixels;

  bool operator==(const Taken&) const = default;
};

// Takes a feed's batches of colour images. For planned ones it stands in for the GPU: it keeps
// pages as the loader does, and makes each pixel with the function that the kernel calls.
class Consumer {
 public:
  explicit Consumer(Feed& feed, uint64_t gpu_bytes = 0) : feed_(feed), room_(gpu_bytes) {
    feed.store().set_gpu_room(std::min(room_, feed.store().gpu_ceiling()));
  }

  Taken take() {
    HostBatch& batch = feed_.take();
    const int side = *feed_.options().image_size;
    const size_t each = static_cast<size_t>(side) * side * 3;
    Taken taken{batch.samples, std::vector<uint8_t>(batch.size * each)};
    if (batch.images != nullptr) {
      std::copy_n(batch.images, taken.pixels.size(), taken.pixels.begin());
    } else {
      upload(batch);
      for (int row = 0; row < batch.size; ++row) {
        render(batch.plans[row], side, &taken.pixels[row * each]);
        if (batch.ops != nullptr) apply_ops(batch.ops[row], &taken.pixels[row * each], side, 3);
      }
    }
    feed_.release(batch);
    return taken;
  }

  std::vector<Taken> epochs(int count) {
    std::vector<Taken> batches(count * feed_.batches_per_epoch());
    for (Taken& batch : batches) batch = take();
    return batches;
  }

 private:
  void upload(HostBatch& batch) {
    std::vector<const uint8_t*> addresses;
    for (Page& page : batch.pages) {
      addresses.push_back(page.data);
      if (!page.to_keep) continue;
      page.to_keep = page.used <= room_;
      room_ = page.to_keep ? room_ - page.used : 0;
      feed_.store().set_gpu_room(room_);
      addresses.back() = kept_.emplace_back(page.data, page.data + page.used).data();
    }
    for (int row = 0; row < batch.size; ++row) {
      const Placement& place = batch.placements[row];
      if (place.page < 0) continue;
      batch.plans[row].pixels = addresses[place.page] + place.crop_offset;
      if (!batch.pages[place.page].to_keep) continue;
      feed_.store().kept_on_gpu(batch.samples[row], addresses[place.page] + place.image_offset,
                                place.size);
    }
  }

  static void render(const SamplePlan& plan, int side, uint8_t* out) {
    const Mapping& mapping = plan.mapping;
    for (int y = 0; y < side; ++y) {
      const Taps rows = taps_at(mapping.y, mapping.flip_y ? side - 1 - y : y);
      for (int x = 0; x < side; ++x) {
        int32_t pixel[3];
        resample_pixel<3>(plan.pixels, plan.stride,
                          taps_at(mapping.x, mapping.flip_x ? side - 1 - x : x), rows, pixel);
        for (const int32_t value : pixel) *out++ = value;
      }
    }
  }

  Feed& feed_;
  uint64_t room_;
  std::deque<std::vector<uint8_t>> kept_;
};

inline std::vector<Taken> run_epochs(const std::shared_ptr<const Dataset>& data,
                                     const LoaderOptions& options, int count,
                                     Split split = Split::training) {
  Feed feed(data, options, split, Delivery::rendered);
  return Consumer(feed).epochs(count);
}

}  // namespace ferry::test
