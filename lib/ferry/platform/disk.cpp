#include <ferry/platform/disk.h>

#include <sys/statvfs.h>

#include <algorithm>
#include <vector>

#include <ferry/base/text.h>
#include <ferry/platform/environment.h>
#include <ferry/platform/process.h>
#include <ferry/platform/windows_path.h>

namespace ferry {
namespace fs = std::filesystem;
namespace {

constexpr uint64_t kLinuxReserve = uint64_t{2} << 30;
constexpr uint64_t kWindowsReserve = uint64_t{5} << 30;

uint64_t less_reserve(uint64_t free, uint64_t total, uint64_t reserve) {
  return free - std::min({free, reserve, total / 10});
}

DiskSpace as_reported(fs::path path) {
  struct statvfs status{};
  while (statvfs(path.c_str(), &status) != 0) {
    if (!path.has_relative_path()) return {};
    path = path.parent_path();
  }
  return {.total = status.f_blocks * status.f_frsize, .free = status.f_bavail * status.f_frsize};
}

std::string ask_windows_for_disk_folder(const MountTable& mounts) {
  const auto program = from_windows_path(R"(C:\Windows\System32\reg.exe)", mounts);
  const ChildResult result =
      run_child({program.value_or("reg.exe"), "query",
                 R"(HKCU\Software\Microsoft\Windows\CurrentVersion\Lxss)", "/s"},
                {.timeout_seconds = 3});
  return distribution_folder(result.out, mounts.machine().variable("WSL_DISTRO_NAME").value_or(""));
}

std::optional<HostDrive> host_drive(const Environment& environment, const MountTable& mounts) {
  HostDrive drive;
  if (mounts.machine().is_live() && environment.interop) {
    static const std::string folder = ask_windows_for_disk_folder(mounts);
    drive.disk_folder = folder;
  }
  drive.name = drive.disk_folder.empty() ? "C:" : drive.disk_folder.substr(0, 2);
  const std::optional<fs::path> point = from_windows_path(drive.name, mounts);
  if (!point) return std::nullopt;
  const DiskSpace space = as_reported(mounts.machine().locate(*point));
  drive.total = space.total;
  drive.free = space.free;
  return space.total > 0 ? std::optional(drive) : std::nullopt;
}

}  // namespace

uint64_t DiskSpace::real_free() const { return host ? std::min(free, host->free) : free; }

uint64_t DiskSpace::usable() const {
  const uint64_t room = less_reserve(free, total, kLinuxReserve);
  return host ? std::min(room, less_reserve(host->free, host->total, kWindowsReserve)) : room;
}

DiskSpace disk_space(const fs::path& path, const MountTable& mounts) {
  const Machine& machine = mounts.machine();
  DiskSpace space = as_reported(machine.locate(machine.resolve(path)));
  const Environment environment = detect_environment(machine);
  const Mount& mount = mounts.find(path);
  // A disk attached with `wsl --mount` is another device, with space of its own.
  const bool in_virtual_disk =
      mount.kind == MountKind::local && mount.source == mounts.find("/").source;
  if (environment.system == System::wsl2 && in_virtual_disk) {
    space.host = host_drive(environment, mounts);
  }
  return space;
}

std::string distribution_folder(std::string_view registry, std::string_view distribution) {
  struct Key {
    std::string_view name;
    std::string_view folder;
  };
  std::vector<Key> keys(1);
  for (std::string_view line : split(registry, '\n')) {
    line = trim(line);
    if (line.starts_with("HKEY_")) keys.emplace_back();
    constexpr std::string_view kType = "REG_SZ";
    const size_t type = line.find(kType);
    if (type == line.npos) continue;
    const std::string_view value = trim(line.substr(type + kType.size()));
    if (line.starts_with("DistributionName")) keys.back().name = value;
    if (line.starts_with("BasePath"))
      keys.back().folder = value.substr(value.starts_with(R"(\\?\)") ? 4 : 0);
  }
  std::erase_if(keys, [&](const Key& key) {
    if (key.folder.empty()) return true;
    return distribution.empty() ? key.name.starts_with("docker-desktop") : key.name != distribution;
  });
  return std::string(keys.size() == 1 ? keys[0].folder : "");
}

}  // namespace ferry
