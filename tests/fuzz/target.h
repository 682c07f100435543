// What each NAME_target.cpp defines, and what they share.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ferry::fuzz {

// Sound inputs for mutation to start from.
std::vector<std::string> seeds();

// Parses `input` and checks what must hold for anything accepted. It may refuse with an
// InputError, but never a seed; any other exception is a fault.
void check(std::string_view input);

inline void require(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "broken promise: %s\n", promise);
  std::abort();
}

inline std::span<const uint8_t> as_bytes(std::string_view text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

// A folder for parsers that read files; it goes when the program ends.
inline const std::filesystem::path& scratch() {
  struct Folder {
    std::filesystem::path path =
        std::filesystem::temp_directory_path() / ("ferry-fuzz-" + std::to_string(getpid()));
    ~Folder() {
      std::error_code ignored;
      std::filesystem::remove_all(path, ignored);
    }
  };
  static const Folder folder;
  return folder.path;
}

inline void write_file(const std::filesystem::path& file, std::string_view content) {
  std::filesystem::create_directories(file.parent_path());
  // ext4 syncs a file that is truncated and rewritten.
  std::filesystem::remove(file);
  std::ofstream(file, std::ios::binary) << content;
}

}  // namespace ferry::fuzz
