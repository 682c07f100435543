#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace ferry::doctor {

// A look through a folder that stays short on a slow drive, because it asks for names only.
struct Survey {
  // Without the sidecars.
  std::vector<std::filesystem::path> files;
  // What Windows and macOS leave beside files, such as x.jpg:Zone.Identifier.
  int64_t sidecars = 0;
  // False when time ran out first.
  bool complete = true;

  // From the sizes of a hundred files, spread evenly.
  uint64_t mean_bytes() const;
};

// Of `path` and everything under it, through symlinks. Hidden folders are left out.
Survey survey(const std::filesystem::path& path, double seconds);

}  // namespace ferry::doctor
