#pragma once

#include <cstdint>
#include <memory>

#include <ferry/image/image.h>
#include <ferry/image/jpeg/packed.h>

namespace ferry {

// Where a sample is kept, from worst to best. The `file` tiers hold a packed JPEG, and the others
// hold its pixels.
enum class Tier : uint8_t { none, ram_file, gpu_file, disk, ram, gpu };

inline bool holds_file(Tier tier) { return tier == Tier::ram_file || tier == Tier::gpu_file; }
inline bool holds_pixels(Tier tier) { return tier >= Tier::disk; }

struct CachedSample {
  Tier tier = Tier::none;
  // Of pixels.
  Size size;
  // They are in RAM, or without an owner on the GPU. Pixels are packed.
  std::shared_ptr<const uint8_t> bytes;
  // Of a file, whose own header may be out of the host's reach.
  jpeg::Frame frame;
  uint32_t file_bytes = 0;

  // Refers to memory that something else owns.
  static std::shared_ptr<const uint8_t> unowned(const void* bytes) {
    return {std::shared_ptr<void>(), static_cast<const uint8_t*>(bytes)};
  }
  static CachedSample of_file(Tier tier, const jpeg::Packed& file) {
    return {tier, {}, unowned(&file), file.frame, static_cast<uint32_t>(file.bytes())};
  }
  const jpeg::Packed* file() const { return reinterpret_cast<const jpeg::Packed*>(bytes.get()); }
};

}  // namespace ferry
