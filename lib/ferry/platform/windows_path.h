// Paths as people type and paste them under WSL.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include <ferry/platform/mounts.h>

namespace ferry {

// `C:\data`, `D:/x`, `\\nas\share` or `\\wsl$\Ubuntu\home`.
bool looks_like_windows_path(std::string_view path);

// Where a Windows path shows on this machine; nothing when its drive is not mounted.
std::optional<std::filesystem::path> from_windows_path(std::string_view path,
                                                       const MountTable& mounts);

// What Windows calls `path`; nothing when it is not on a known Windows drive.
std::optional<std::string> to_windows_path(const std::filesystem::path& path,
                                           const MountTable& mounts);

// The path that a user meant by `typed`: pasted quotes go, `~` is expanded, a Windows path is
// translated. It may not exist. Backslashes that the shell or YAML ate, and a drive that is not
// mounted, are InputErrors that say so.
std::filesystem::path user_path(std::string_view typed, const MountTable& mounts = MountTable());

}  // namespace ferry
