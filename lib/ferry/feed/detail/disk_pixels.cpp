#include <ferry/feed/detail/disk_pixels.h>

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <system_error>

#include <ferry/base/error.h>
#include <ferry/base/hash.h>
#include <ferry/base/log.h>
#include <ferry/image/decode.h>

namespace ferry::detail {
namespace {

// The index is this, a hash of the rows, and the rows. Raise the number whenever the format or any
// prepared pixel changes.
constexpr std::string_view kFormat = "ferry pixels 1\n";
constexpr uint64_t kMaxIndexBytes = uint64_t{4} << 30;
// Space is asked for, and the index published, this often.
constexpr uint64_t kStepBytes = 512 << 20;

struct Row {
  uint64_t key;
  DiskPixels::Place place;
};
static_assert(sizeof(Row) == 24);

template <class Transfer, class Byte>
bool transfer_all(Transfer transfer, int file, Byte* bytes, size_t count, uint64_t offset) {
  for (size_t done = 0; done < count;) {
    const ssize_t moved = transfer(file, bytes + done, count - done, offset + done);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) return false;
    done += moved;
  }
  return true;
}

}  // namespace

DiskPixels::DiskPixels(const std::string& key, const std::string& description, int channels)
    : entry_(CacheStore::on_disk().open("pixels", std::string(kFormat) + key, description)),
      channels_(channels),
      writer_(folder() / "writer"),
      pixels_(open((folder() / "pixels").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0644)),
      writable_(writer_.try_lock()) {
  if (!pixels_) throw_file_error("open", folder() / "pixels", errno);
  load_index();
  if (!writable_) return;
  // Whatever a killed run wrote past its index goes, and so must an index that was refused.
  std::error_code ignored;
  if (places_.empty()) std::filesystem::remove(folder() / "index", ignored);
  writable_ = ftruncate(pixels_.get(), static_cast<off_t>(end_)) == 0;
}

DiskPixels::~DiskPixels() { publish_index(); }

void DiskPixels::load_index() {
  std::string index;
  try {
    index = read_file(folder() / "index", kMaxIndexBytes);
  } catch (const Error&) {
    return;
  }
  uint64_t hash = 0;
  if (!index.starts_with(kFormat) || index.size() < kFormat.size() + sizeof hash) return;
  std::memcpy(&hash, &index[kFormat.size()], sizeof hash);
  const auto rows = std::string_view(index).substr(kFormat.size() + sizeof hash);
  if (hash != hash_bytes(rows)) return;

  const auto file_bytes = static_cast<uint64_t>(lseek(pixels_.get(), 0, SEEK_END));
  for (size_t at = 0; at + sizeof(Row) <= rows.size(); at += sizeof(Row)) {
    Row row{};
    std::memcpy(&row, &rows[at], sizeof row);
    const auto [offset, size] = row.place;
    if (std::min(size.width, size.height) < 1 ||
        std::max(size.width, size.height) > kMaxImageSide || offset > file_bytes ||
        offset + size.area() * channels_ > file_bytes) {
      places_.clear();
      end_ = 0;
      return;
    }
    places_[row.key] = row.place;
    end_ = std::max<uint64_t>(end_, offset + size.area() * channels_);
  }
  published_end_ = end_;
  published_count_ = places_.size();
}

void DiskPixels::publish_index() {
  const std::unique_lock publishing(publishing_, std::try_to_lock);
  if (!publishing) return;
  try {
    std::string rows;
    {
      const std::lock_guard lock(mutex_);
      if (places_.size() == published_count_) return;
      published_end_ = end_;
      published_count_ = places_.size();
      for (const auto& [key, place] : places_) {
        const Row row{key, place};
        rows.append(reinterpret_cast<const char*>(&row), sizeof row);
      }
    }
    if (fdatasync(pixels_.get()) != 0) throw_file_error("write", folder() / "pixels", errno);
    const uint64_t hash = hash_bytes(rows);
    const std::string_view pieces[] = {
        kFormat, {reinterpret_cast<const char*>(&hash), sizeof hash}, rows};
    write_atomically(folder() / "index", pieces);
  } catch (const std::exception& error) {
    const std::lock_guard lock(mutex_);
    stop_writing(error.what());
  }
}

void DiskPixels::stop_writing(const std::string& reason) {
  if (std::exchange(writable_, false)) {
    log::info(fmt::format("no more pixels will be kept on disk: {}", reason));
  }
}

std::optional<DiskPixels::Place> DiskPixels::find(uint64_t key) const {
  const std::lock_guard lock(mutex_);
  const auto found = places_.find(key);
  return found == places_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<ImageView> DiskPixels::read(const Place& place, Rect region, Image& storage) const {
  uint8_t* rows = storage.reshape({place.size.width, region.height}, channels_);
  const ImageView view = storage.view();
  if (!transfer_all(pread, pixels_.get(), rows, view.packed_bytes(),
                    place.offset + region.y * view.stride)) {
    return std::nullopt;
  }
  return view.part({region.x, 0, region.width, region.height});
}

bool DiskPixels::has_room_locked(size_t bytes) {
  if (!writable_ || end_ + bytes <= allowed_) return writable_;
  try {
    allowed_ = entry_.reserve(end_ + bytes + kStepBytes);
    if (end_ + bytes > allowed_) stop_writing("the cache is at its limit (see `ferry cache`)");
  } catch (const Stopped&) {
    throw;
  } catch (const Error& error) {
    stop_writing(error.what());
  }
  return writable_;
}

bool DiskPixels::has_room(size_t bytes) {
  const std::lock_guard lock(mutex_);
  return has_room_locked(bytes);
}

bool DiskPixels::add(uint64_t key, ImageView image) {
  std::vector<uint8_t> packed(image.packed_bytes());
  image.copy_to(packed.data());

  std::unique_lock lock(mutex_);
  if (places_.contains(key)) return true;
  if (!has_room_locked(packed.size())) return false;
  const uint64_t offset = std::exchange(end_, end_ + packed.size());
  lock.unlock();
  const bool written = transfer_all(pwrite, pixels_.get(), packed.data(), packed.size(), offset);
  const int error_number = errno;
  lock.lock();
  if (!written) {
    stop_writing(std::generic_category().message(error_number));
    return false;
  }
  places_[key] = {offset, image.size};
  const bool is_due = end_ - published_end_ >= kStepBytes;
  lock.unlock();
  if (is_due) publish_index();
  return true;
}

}  // namespace ferry::detail
