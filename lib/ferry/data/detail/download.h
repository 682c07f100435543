#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace ferry::detail {

// Fetches `url` into `file`, which appears only once it is whole and has `checksum`: SHA-256 or,
// going by its length, MD5, in hexadecimal. A broken transfer carries on where it stopped, in this
// call or the next. Throws Error.
void download(const std::string& url, std::string_view checksum, uint64_t most_bytes,
              const std::filesystem::path& file);

// Whether `file` is there and has `checksum`.
bool has_checksum(const std::filesystem::path& file, std::string_view checksum);

}  // namespace ferry::detail
