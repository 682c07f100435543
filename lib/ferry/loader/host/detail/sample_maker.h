#pragma once

#include <ferry/loader/host/detail/fetcher.h>

namespace ferry::detail {

// Stands in a batch's `samples` for one that validation could not read.
constexpr uint32_t kNoSample = UINT32_MAX;

// Takes one sample at a time from wherever it is to its row of a batch. Each worker has its own.
class SampleMaker {
 public:
  explicit SampleMaker(FeedContext& context);

  // `batch.samples[row]` names the sample, and afterwards the one that was used. It leaves a JPEG
  // to the GPU if decoding would take longer than the CPU can afford.
  void fill(HostBatch& batch, int row, double affordable_seconds);
  // Loads the image of a batch that `fill` marked as large, and completes the batch.
  static void load_large_image(FeedContext& context, HostBatch& batch);
  // Brings the sample into RAM, ahead of need. Returns false once there is no room.
  bool warm(uint32_t index);

  double take_reading_seconds() { return fetcher_.take_reading_seconds(); }

 private:
  bool is_worth_shrinking(Size crop) const;
  void promise(HostBatch& batch, size_t bytes) const;
  void plan(const Fetched& fetched, HostBatch& batch, int row);
  DeviceJpeg plan_jpeg(const Fetched& fetched, HostBatch& batch, SamplePlan& plan) const;

  FeedContext& context_;
  const Size output_;
  const PixelFormat format_;
  const bool leaves_large_images_;
  Fetcher fetcher_;
  Image shrunk_;
};

}  // namespace ferry::detail
