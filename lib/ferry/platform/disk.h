#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include <ferry/platform/mounts.h>

namespace ferry {

// The Windows drive that holds WSL2's virtual disk.
struct HostDrive {
  // "C:".
  std::string name;
  uint64_t total = 0;
  uint64_t free = 0;
  // The folder of ext4.vhdx, as Windows names it. Empty where Windows could not be asked, and C:
  // is assumed.
  std::string disk_folder;
};

// In bytes.
struct DiskSpace {
  // As `df` has them. WSL2's ext4 claims 1 TB, whatever the drive behind it holds.
  uint64_t total = 0;
  uint64_t free = 0;
  std::optional<HostDrive> host;

  uint64_t real_free() const;
  // What may be filled: the real free space less a reserve, since WSL does not survive a full
  // Windows drive.
  uint64_t usable() const;
};

// Of the disk that holds `path`, or would hold it. All zero where that cannot be asked.
DiskSpace disk_space(const std::filesystem::path& path, const MountTable& mounts = MountTable());

// The BasePath of `distribution` in what `reg.exe query ...\Lxss /s` printed, or of the only one
// when the name is empty. Empty when it is not there.
std::string distribution_folder(std::string_view registry, std::string_view distribution);

}  // namespace ferry
