// As much of the zip format as a .pth file needs. Stored members are used where they lie.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace ferry::formats {

struct ZipMember {
  std::string_view packed;
  bool deflated = false;
  uint64_t size = 0;
  uint32_t crc = 0;
};

// All three throw Unsound. The names and members point into `archive`.
std::map<std::string_view, ZipMember> list_zip(std::string_view archive);
std::string inflate_member(const ZipMember& member);
void check_crc(const ZipMember& member, std::string_view content);

}  // namespace ferry::formats
