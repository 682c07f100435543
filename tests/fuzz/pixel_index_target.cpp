#include <ferry/base/hash.h>
#include <ferry/feed/detail/disk_pixels.h>

#include "target.h"

namespace ferry::fuzz {
namespace {

constexpr uint64_t kImages = 3;

template <class T>
std::string stored(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

}  // namespace

// The rows alone: check() puts the format and a right hash before them.
std::vector<std::string> seeds() {
  std::string rows;
  for (uint64_t key = 0; key < kImages; ++key) {
    rows += stored(key) + stored(detail::DiskPixels::Place{60 * key, {5, 4}});
  }
  return {rows};
}

void check(std::string_view input) {
  static const std::filesystem::path folder = [] {
    setenv("FERRY_CACHE_DIR", scratch().c_str(), 1);
    return detail::DiskPixels("key", "", 3).folder();
  }();
  write_file(folder / "pixels", std::string(60 * kImages, 'p'));
  write_file(folder / "index", "ferry pixels 1\n" + stored(hash_bytes(input)) + std::string(input));
  const detail::DiskPixels disk("key", "", 3);
  require(input != seeds()[0] || disk.find(2), "a sound index is used");
  Image storage;
  for (uint64_t key = 0; key < kImages; ++key) {
    if (const auto place = disk.find(key)) {
      require(disk.read(*place, Rect::whole(place->size), storage).has_value(),
              "what the index names can be read");
    }
  }
}

}  // namespace ferry::fuzz
