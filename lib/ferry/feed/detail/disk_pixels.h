#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include <ferry/base/files.h>
#include <ferry/image/image.h>
#include <ferry/platform/cache_store.h>

namespace ferry::detail {

// Prepared images in an entry of the cache store, kept from run to run. `pixels` is only appended
// to, and `index` is replaced atomically once the pixels that it names are on the disk, so a kill
// loses no more than the latest images. One process writes; others use what was there when they
// began. An image is found by a hash of its file's name and version, so none is ever stale.
class DiskPixels {
 public:
  struct Place {
    uint64_t offset;
    Size size;
  };

  // Throws Error where the store cannot be written.
  DiskPixels(const std::string& key, const std::string& description, int channels);
  ~DiskPixels();
  DiskPixels(const DiskPixels&) = delete;
  DiskPixels& operator=(const DiskPixels&) = delete;

  std::optional<Place> find(uint64_t key) const;
  // Nothing if the disk fails.
  std::optional<ImageView> read(const Place& place, Rect region, Image& storage) const;

  bool has_room(size_t bytes);
  bool add(uint64_t key, ImageView image);

  const std::filesystem::path& folder() const { return entry_.folder(); }

 private:
  void load_index();
  void publish_index();
  bool has_room_locked(size_t bytes);
  void stop_writing(const std::string& reason);

  const CacheEntry entry_;
  const int channels_;
  FileLock writer_;
  FileDescriptor pixels_;
  std::mutex publishing_;

  mutable std::mutex mutex_;
  std::unordered_map<uint64_t, Place> places_;
  bool writable_;
  uint64_t end_ = 0;
  uint64_t published_end_ = 0;
  size_t published_count_ = 0;
  uint64_t allowed_ = 0;
};

}  // namespace ferry::detail
