#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>

namespace ferry::detail {

// Whole pages, which cost nothing until touched and go straight back to the system when freed.
class MappedMemory {
 public:
  explicit MappedMemory(size_t bytes)
      : data_(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
        bytes_(bytes) {
    if (data_ == MAP_FAILED) throw std::bad_alloc();
    madvise(data_, bytes_, MADV_HUGEPAGE);
  }
  ~MappedMemory() { munmap(data_, bytes_); }
  MappedMemory(const MappedMemory&) = delete;
  MappedMemory& operator=(const MappedMemory&) = delete;

  uint8_t* data() const { return static_cast<uint8_t*>(data_); }
  size_t size() const { return bytes_; }

 private:
  void* data_;
  size_t bytes_;
};

// Memory that a GPU's loader may pin. It stays pinned for as long as `pinning` is set.
struct PinnableMemory : MappedMemory {
  using MappedMemory::MappedMemory;

  std::shared_ptr<void> pinning;
};

constexpr size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

// Pieces of these sizes, laid end to end, are aligned for any type.
constexpr size_t aligned(size_t bytes) { return round_up(bytes, alignof(std::max_align_t)); }

}  // namespace ferry::detail
