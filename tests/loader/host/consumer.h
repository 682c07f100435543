#pragma once

#include <algorithm>
#include <cstring>
#include <deque>
#include <vector>

#include <ferry/augment/apply.h>
#include <ferry/image/jpeg/portion.h>
#include <ferry/image/resize.h>
#include <ferry/loader/host/feed.h>
#include <ferry/loader/host/pixel_store.h>

namespace ferry::test {

struct Taken {
  std::vector<uint32_t> samples;
  std::vector<uint8_t> pixels;
  std::vector<uint8_t> classes;
  Size extent;

  bool operator==(const Taken&) const = default;
};

// Takes a feed's batches of colour images. For planned ones it stands in for the GPU: it carries
// out their transfers, and makes each pixel with the functions that the kernels call.
class Consumer : private DeviceMemory {
 public:
  explicit Consumer(Feed& feed, uint64_t gpu_bytes = 0)
      : feed_(feed), room_(std::min(gpu_bytes, feed.store().gpu_ceiling())) {
    feed.store().set_gpu_room(room_);
    feed.settle();
  }

  // Frees the whole cache on the "GPU", as the loader frees half of it.
  void give_back() {
    feed_.store().set_gpu_room(room_ = 0);
    feed_.store().forget_on_gpu([](const uint8_t* /*address*/) { return true; });
    feed_.replan();
    kept_.clear();
  }

  Taken take() {
    HostBatch& batch = feed_.take();
    const size_t each = batch.extent.area();
    Taken taken{batch.samples, std::vector<uint8_t>(batch.size * each * 3), {}, batch.extent};
    if (batch.images != nullptr) {
      std::copy_n(batch.images, taken.pixels.size(), taken.pixels.begin());
      if (batch.masks != nullptr)
        taken.classes.assign(batch.masks, batch.masks + batch.size * each);
    } else {
      upload(batch);
      for (int row = 0; row < batch.size; ++row) run_kernels(batch, row, taken);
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
  using Bytes = std::vector<uint8_t>;

  uint8_t* keep(size_t bytes) override {
    const bool fits = bytes <= room_;
    room_ = fits ? room_ - bytes : 0;
    return fits ? kept_.emplace_back(bytes).data() : nullptr;
  }
  // These are new each time, so that a sanitizer sees any use beyond their ends.
  uint8_t* staging(size_t bytes) override { return (staging_ = Bytes(bytes)).data(); }
  uint8_t* scratch(size_t bytes) override { return (scratch_ = Bytes(bytes)).data(); }

  static void copy(const std::vector<Transfer::Copy>& copies) {
    for (const auto& [target, source, bytes] : copies) std::memcpy(target, source, bytes);
  }

  void upload(HostBatch& batch) {
    Transfer transfer = feed_.plan_transfer(batch, *this);
    copy(transfer.uploads);
    for (const auto& [uploads, list] : transfer.rounds) {
      copy(uploads);
      for (const jpeg::ListedJob& job : std::span(list.jobs, list.count)) {
        jpeg::run(job);
        if (job.resized == nullptr) continue;
        resample(ImageView::packed(job.pixels, {job.width, job.height}, job.channels), job.resize,
                 {list.resized_width, list.resized_height}, job.resized, false);
      }
    }
    copy(transfer.downloads);
    feed_.commit(batch, std::move(transfer));
    feed_.store().set_gpu_room(room_);
  }

  static void run_kernels(const HostBatch& batch, int row, Taken& taken) {
    const SamplePlan& plan = batch.plans[row];
    const Mapping& mapping = plan.mapping;
    const PixelOps ops = batch.ops != nullptr ? batch.ops[row] : PixelOps{};
    const auto [width, height] = batch.extent;
    uint8_t* const image = &taken.pixels[row * batch.extent.area() * 3];
    uint8_t* out = image;
    for (int y = 0; y < height; ++y) {
      const Taps rows = taps_at(mapping.y, mapping.flip_y ? height - 1 - y : y);
      for (int x = 0; x < width; ++x) {
        int32_t pixel[3];
        resample_pixel<3>(plan.pixels, plan.stride, batch.format.bytes(),
                          taps_at(mapping.x, mapping.flip_x ? width - 1 - x : x), rows, pixel);
        for (const int32_t value : pixel) *out++ = value;
        if (!batch.format.has_mask) continue;
        int from_x = x;
        int from_y = y;
        taken.classes.push_back(
            unwarp(ops, width, height, from_x, from_y)
                ? class_at(plan, batch.format.bytes(), width, height, from_x, from_y)
                : kVoid);
      }
    }
    apply_ops(ops, image, batch.extent, 3);
  }

  Feed& feed_;
  uint64_t room_;
  std::deque<Bytes> kept_;
  Bytes staging_;
  Bytes scratch_;
};

inline std::vector<Taken> run_epochs(const std::shared_ptr<const Dataset>& data,
                                     const LoaderOptions& options, int count,
                                     Split split = Split::training) {
  Feed feed(data, options, split, Delivery::rendered);
  return Consumer(feed).epochs(count);
}

}  // namespace ferry::test
