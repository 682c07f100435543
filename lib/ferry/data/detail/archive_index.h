#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <ferry/data/detail/file_list.h>

namespace ferry::detail {

// Where each file of an archive lies: in the archive itself, or in its unpacked copy.
struct ArchiveIndex {
  struct Extent {
    uint64_t offset = 0;
    uint64_t size = 0;
    // Of the content, in an unpacked copy.
    uint64_t checksum = 0;
  };

  // Collects entries in their stored order; of two with one path, the later counts.
  class Writer {
   public:
    void add(std::string_view path, const Extent& extent);
    // The stored form, for an archive with this stamp.
    std::string finish(uint64_t stamp, int64_t litter) const;

   private:
    std::string entries_;
  };

  // Nothing for bytes that are damaged, of another format, or of an archive with another stamp.
  static std::optional<ArchiveIndex> parse(std::string_view bytes, uint64_t stamp);

  FileList files;
  std::vector<Extent> extents;
  int64_t litter = 0;
};

}  // namespace ferry::detail
