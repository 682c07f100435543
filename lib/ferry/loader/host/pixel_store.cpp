#include <ferry/loader/host/pixel_store.h>

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include <ferry/base/error.h>
#include <ferry/base/hash.h>
#include <ferry/base/log.h>
#include <ferry/base/text.h>
#include <ferry/data/dataset_view.h>

namespace ferry {
namespace {

// Unasked, the disk gets only images whose pixels are not much more to read than their files: PNGs
// and reduced photos. An ordinary JPEG is a fifth of its pixels, and decodes as fast as they load.
constexpr size_t kMaxGrowthOnDisk = 2;
// The files still to come may be larger than those seen.
constexpr double kReserveMargin = 1.05;

// Without a GPU to keep them on, pixels meant for one go to RAM.
PixelCache usable_mode(PixelCache mode, bool has_gpu) {
  return mode == PixelCache::gpu && !has_gpu ? PixelCache::ram : mode;
}

uint64_t ceiling_of(PixelCache tier, PixelCache mode, std::optional<double> gib) {
  if (mode != tier && mode != PixelCache::automatic && mode != PixelCache::files) return 0;
  return gib ? static_cast<uint64_t>(*gib * (1 << 30)) : UINT64_MAX;
}

// A sweep may vary the cache's own keys too.
std::shared_ptr<detail::SharedCache::Shelf> shelf_of(const std::shared_ptr<const Dataset>& dataset,
                                                     const LoaderOptions& options,
                                                     const PixelStore::Setting& setting) {
  if (!options.shared_cache) return nullptr;
  return options.shared_cache->shelf_for(
      whole_of(dataset),
      fmt::format("{} {} {} {} {} {}", setting.preparation, static_cast<int>(options.cache),
                  setting.has_gpu, setting.gpu_decodes, options.cache_ram_gib.value_or(-1),
                  options.cache_gpu_gib.value_or(-1)));
}

}  // namespace

PixelStore::PixelStore(const std::shared_ptr<const Dataset>& dataset, const LoaderOptions& options,
                       Setting setting)
    : dataset_(*dataset),
      mode_(usable_mode(options.cache, setting.has_gpu)),
      setting_(std::move(setting)),
      keeps_files_(mode_ == PixelCache::files ||
                   (mode_ == PixelCache::automatic && setting_.gpu_decodes)),
      shelf_(shelf_of(dataset, options, setting_)),
      gpu_ceiling_((keeps_pixels() ? setting_.has_gpu : setting_.gpu_decodes)
                       ? ceiling_of(PixelCache::gpu, mode_, options.cache_gpu_gib)
                       : 0),
      waits_for_model_(setting_.waits_for_model),
      ram_(std::make_shared<detail::RamArena>(
          ceiling_of(PixelCache::ram, mode_, options.cache_ram_gib))),
      entries_(dataset->size()) {
  count_of(Tier::none) = std::ssize(entries_);
  if (mode_ == PixelCache::disk) open_disk();
  if (!shelf_) return;
  const std::lock_guard lock(shelf_->mutex);
  if (!shelf_->ram) shelf_->ram = ram_;
  ram_ = shelf_->ram;
  gpu_ceiling_ -= std::min(gpu_ceiling_, shelf_->gpu_bytes);
  for (uint32_t index = 0; index < entries_.size(); ++index) {
    promote(index, std::exchange(shelf_->entries[place_in_whole(dataset_, index)], {}));
  }
}

PixelStore::~PixelStore() {
  if (!shelf_) return;
  const std::lock_guard lock(shelf_->mutex);
  for (uint32_t index = 0; index < entries_.size(); ++index) {
    if (entries_[index].bytes) shelf_->entries[place_in_whole(dataset_, index)] = entries_[index];
  }
}

void PixelStore::inherit_gpu_block(std::shared_ptr<uint8_t> block, uint64_t bytes) {
  if (!shelf_) return;
  const std::lock_guard lock(shelf_->mutex);
  shelf_->gpu_blocks.push_back(std::move(block));
  shelf_->gpu_bytes += bytes;
}

detail::DiskPixels* PixelStore::open_disk() {
  std::call_once(disk_opened_, [&] {
    const std::string key = dataset_.cache_key();
    if (key.empty()) return;
    try {
      disk_ = std::make_unique<detail::DiskPixels>(key + '\n' + setting_.preparation, key,
                                                   setting_.pixel_bytes);
      has_disk_ = true;
    } catch (const Error& error) {
      log::warn(fmt::format("pixels cannot be kept on disk: {}", error.what()));
    }
  });
  return disk_.get();
}

uint64_t PixelStore::disk_key(uint32_t index) const {
  return hash_bytes(dataset_.name(index), dataset_.version(index));
}

CachedSample PixelStore::find(uint32_t index) const {
  const std::lock_guard lock(mutex_of(index));
  return entries_[index];
}

std::optional<detail::DiskPixels::Place> PixelStore::find_on_disk(uint32_t index) {
  if (!has_disk_) return std::nullopt;
  const auto place = disk_->find(disk_key(index));
  if (place) promote(index, {Tier::disk, place->size});
  return place;
}

Tier PixelStore::tier_for(size_t bytes, size_t file_bytes) {
  if (gpu_has_room(bytes)) return Tier::gpu;
  if (ram_has_room(bytes)) return Tier::ram;
  const bool suits_disk = mode_ == PixelCache::disk || (mode_ == PixelCache::automatic &&
                                                        bytes <= kMaxGrowthOnDisk * file_bytes);
  return suits_disk && open_disk() != nullptr && disk_->has_room(bytes) ? Tier::disk : Tier::none;
}

bool PixelStore::is_small_dataset(size_t file_bytes) {
  constexpr uint64_t kMostFileBytes = 64 << 20;
  constexpr uint64_t kAmpleRam = 16 * kMostFileBytes;
  return mode_ == PixelCache::automatic && file_bytes * entries_.size() <= kMostFileBytes &&
         ram_->has_room(kAmpleRam);
}

// Reading a file again costs far more than decoding it, so pixels get only the memory that is left
// once every sample has a place.
bool PixelStore::leaves_room_for_files(size_t bytes) {
  const double each = static_cast<double>(jpeg_bytes_) / static_cast<double>(jpeg_count_);
  const int64_t homeless = count_of(Tier::none);
  return static_cast<double>(gpu_room() + ram_->room()) >=
         static_cast<double>(bytes) + kReserveMargin * each * static_cast<double>(homeless);
}

Tier PixelStore::tier_for_jpeg(size_t bytes, size_t file_bytes, Tier now) {
  if (!keeps_files_) return tier_for(bytes, file_bytes);
  if (now == Tier::none) {
    jpeg_bytes_ += std::min(bytes, file_bytes);
    ++jpeg_count_;
  }
  // While the model gets ready, packing gets through more files than decoding would.
  if (keeps_pixels() && !waits_for_model_) {
    if (bytes <= kMaxGrowthOnDisk * file_bytes) return tier_for(bytes, file_bytes);
    if (leaves_room_for_files(bytes)) {
      if (const Tier tier = tier_for(bytes, file_bytes); tier != Tier::none) return tier;
    }
  }
  if (now < Tier::gpu_file && file_bytes <= gpu_room()) return Tier::gpu_file;
  return now == Tier::none && ram_->has_room(file_bytes) ? Tier::ram_file : Tier::none;
}

void PixelStore::promote(uint32_t index, CachedSample entry) {
  const std::lock_guard lock(mutex_of(index));
  if (entry.tier <= entries_[index].tier) return;
  --count_of(entries_[index].tier);
  ++count_of(entry.tier);
  std::swap(entries_[index], entry);
}

void PixelStore::keep(uint32_t index, Tier tier, ImageView image) {
  if (tier == Tier::disk && disk_->add(disk_key(index), image)) {
    promote(index, {Tier::disk, image.size});
  } else if (tier == Tier::ram) {
    const auto pixels = ram_->allocate(image.packed_bytes());
    if (!pixels) return;
    image.copy_to(pixels.get());
    promote(index, {Tier::ram, image.size, pixels});
  }
}

void PixelStore::keep_in_ram(uint32_t index, const jpeg::Packed& file) {
  const auto copy = ram_->allocate(file.bytes());
  if (!copy) return;
  std::memcpy(copy.get(), &file, file.bytes());
  CachedSample entry = CachedSample::of_file(Tier::ram_file, file);
  entry.bytes = copy;
  promote(index, std::move(entry));
}

// Does nothing if the sample has left that tier.
void PixelStore::forget(uint32_t index, Tier tier) {
  const std::lock_guard lock(mutex_of(index));
  if (entries_[index].tier != tier) return;
  entries_[index] = {};
  --count_of(tier);
  ++count_of(Tier::none);
}

uint64_t PixelStore::release_memory() {
  const uint64_t before = ram_->used();
  ram_->close();
  // Going by address empties whole blocks.
  std::vector<std::tuple<const uint8_t*, uint32_t, Tier>> in_ram;
  for (uint32_t index = 0; index < entries_.size(); ++index) {
    const CachedSample entry = find(index);
    if (entry.tier != Tier::ram && entry.tier != Tier::ram_file) continue;
    in_ram.emplace_back(entry.bytes.get(), index, entry.tier);
  }
  std::ranges::sort(in_ram);
  for (const auto& [address, index, tier] : in_ram) {
    if (ram_->used() <= before / 2) break;
    forget(index, tier);
  }
  return before - std::min(before, ram_->used());
}

void PixelStore::forget_on_gpu(const std::function<bool(const uint8_t*)>& is_freed) {
  for (uint32_t index = 0; index < entries_.size(); ++index) {
    const CachedSample entry = find(index);
    const bool is_on_gpu = entry.tier == Tier::gpu || entry.tier == Tier::gpu_file;
    if (is_on_gpu && is_freed(entry.bytes.get())) forget(index, entry.tier);
  }
}

CacheUse PixelStore::use() const {
  const auto count = [&](Tier tier) { return counts_[static_cast<int>(tier)].load(); };
  return {.gpu = count(Tier::gpu),
          .ram = count(Tier::ram),
          .disk = count(Tier::disk),
          .total = std::ssize(entries_),
          .gpu_files = count(Tier::gpu_file),
          .ram_files = count(Tier::ram_file)};
}

std::string PixelStore::describe() {
  std::vector<std::string> places;
  if (gpu_ceiling_ > 0) places.emplace_back("on the GPU as far as the model leaves room");
  if (const uint64_t budget = ram_->budget(); budget > 0) {
    places.push_back(fmt::format("in up to {} of RAM", human_bytes(budget)));
  }
  if (has_disk_) places.push_back(fmt::format("on disk in {}", disk_->folder().string()));
  if (places.empty()) return "images are decoded every epoch";
  return (keeps_pixels() ? "decoded images are kept " : "JPEG files are kept compressed ") +
         join(places, ", then ");
}

}  // namespace ferry
