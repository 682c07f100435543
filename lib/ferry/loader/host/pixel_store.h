#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <ferry/data/dataset.h>
#include <ferry/loader/host/cached_sample.h>
#include <ferry/loader/host/detail/disk_pixels.h>
#include <ferry/loader/host/detail/ram_arena.h>
#include <ferry/loader/host/options.h>
#include <ferry/loader/host/report.h>
#include <ferry/loader/host/shared_cache.h>

namespace ferry {

// The cache: knows where each sample's prepared image or packed file is, and where a new one should
// go. Every epoch visits every sample, so nothing is gained by evicting one for another: each tier
// fills once. The GPU's memory belongs to the consumer of batches, which reports what it kept.
// Every method may be called from any thread.
class PixelStore {
 public:
  struct Setting {
    // Names how the images are prepared.
    std::string preparation;
    int pixel_bytes;
    bool has_gpu;
    // Whether the GPU may be given JPEGs to decode.
    bool gpu_decodes;
    // Then the GPU's room is unknown until `settle`.
    bool waits_for_model;
  };

  // With a shared cache, it starts with what that holds, and leaves everything there at its end.
  PixelStore(const std::shared_ptr<const Dataset>& dataset, const LoaderOptions& options,
             Setting setting);
  ~PixelStore();

  CachedSample find(uint32_t index) const;
  std::optional<detail::DiskPixels::Place> find_on_disk(uint32_t index);
  detail::DiskPixels& disk() { return *disk_; }

  // The best tier with room for an image of `bytes`, whose file has `file_bytes`.
  Tier tier_for(size_t bytes, size_t file_bytes);
  // The same for a JPEG that can be packed, and is in the tier `now`. With `none`, it stays there.
  Tier tier_for_jpeg(size_t bytes, size_t file_bytes, Tier now);
  // Whether a dataset of files like this one is decoded in a moment, and surely fits in RAM.
  bool is_small_dataset(size_t file_bytes);
  bool keeps_files() const { return keeps_files_; }
  bool gpu_has_room(size_t bytes) const { return keeps_pixels() && bytes <= gpu_room(); }
  bool ram_has_room(size_t bytes) { return keeps_pixels() && ram_->has_room(bytes); }
  bool ram_has_room_for_file(size_t bytes) { return keeps_files_ && ram_->has_room(bytes); }

  // In RAM or on disk; these do nothing if the room has gone.
  void keep(uint32_t index, Tier tier, ImageView image);
  void keep_in_ram(uint32_t index, const jpeg::Packed& file);
  // Moves the sample only to a better tier.
  void promote(uint32_t index, CachedSample entry);

  // The most that the GPU may be given; 0 where it is not to be used.
  uint64_t gpu_ceiling() const { return gpu_ceiling_; }
  void set_gpu_room(uint64_t bytes) { gpu_room_ = static_cast<int64_t>(bytes); }
  // Batches that the consumer has yet to take will use this much more of it, or less if negative.
  void promise_gpu_room(int64_t bytes) { gpu_promised_ += bytes; }
  // Takes over memory that samples are in, if they are to outlast the consumer.
  void inherit_gpu_block(std::shared_ptr<uint8_t> block, uint64_t bytes);
  void settle() { waits_for_model_ = false; }

  uint64_t release_memory();
  // Forgets the samples on the GPU whose addresses `is_freed` accepts.
  void forget_on_gpu(const std::function<bool(const uint8_t*)>& is_freed);
  CacheUse use() const;
  std::string describe();

 private:
  bool keeps_pixels() const { return mode_ != PixelCache::files; }
  uint64_t gpu_room() const { return std::max<int64_t>(gpu_room_ - gpu_promised_, 0); }
  bool leaves_room_for_files(size_t bytes);
  void forget(uint32_t index, Tier tier);
  std::mutex& mutex_of(uint32_t index) const { return mutexes_[index % mutexes_.size()]; }
  std::atomic<int64_t>& count_of(Tier tier) { return counts_[static_cast<int>(tier)]; }
  uint64_t disk_key(uint32_t index) const;
  detail::DiskPixels* open_disk();

  const Dataset& dataset_;
  const PixelCache mode_;
  const Setting setting_;
  const bool keeps_files_;
  const std::shared_ptr<detail::SharedCache::Shelf> shelf_;
  uint64_t gpu_ceiling_;
  std::atomic<int64_t> gpu_room_ = 0;
  std::atomic<int64_t> gpu_promised_ = 0;
  std::atomic<bool> waits_for_model_;
  std::shared_ptr<detail::RamArena> ram_;
  // The least memory that the JPEGs seen so far would need, and their number.
  std::atomic<uint64_t> jpeg_bytes_ = 0;
  std::atomic<uint64_t> jpeg_count_ = 0;

  std::once_flag disk_opened_;
  std::unique_ptr<detail::DiskPixels> disk_;
  std::atomic<bool> has_disk_ = false;

  mutable std::array<std::mutex, 64> mutexes_;
  std::vector<CachedSample> entries_;
  std::array<std::atomic<int64_t>, static_cast<int>(Tier::gpu) + 1> counts_{};
};

}  // namespace ferry
