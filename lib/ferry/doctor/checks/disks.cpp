// Where Ferry writes, and the Windows drive behind it.
#include <fmt/core.h>

#include <ferry/base/text.h>
#include <ferry/doctor/checks/checks.h>
#include <ferry/doctor/checks/probes.h>

namespace ferry::doctor {
namespace fs = std::filesystem;
namespace {

constexpr uint64_t kLowOnWindows = 15 * kGib;
constexpr uint64_t kFullOnWindows = 2 * kGib;
constexpr uint64_t kLowOnLinux = 5 * kGib;
constexpr uint64_t kWorthReclaiming = 20 * kGib;

std::string virtual_disk_of(const HostDrive& drive) {
  return drive.disk_folder.empty() ? "PATH\\ext4.vhdx" : drive.disk_folder + "\\ext4.vhdx";
}

std::string how_to_reclaim(const HostDrive& drive) {
  std::string steps =
      in_linux(
          "delete what you can (`ferry cache` lists Ferry's share), then run `sudo fstrim /`") +
      "\n" +
      on_windows(fmt::format(
          "run `wsl --shutdown`, then `diskpart` as administrator, and in it:\n"
          "  select vdisk file=\"{}\"\n  attach vdisk readonly\n  compact vdisk\n  detach vdisk",
          virtual_disk_of(drive)));
  if (drive.disk_folder.empty()) {
    steps += "\n" + on_windows(R"(PATH is the BasePath that `reg query )"
                               R"(HKCU\Software\Microsoft\Windows\CurrentVersion\Lxss /s` prints)");
  }
  return steps;
}

void check_host_drive(const Exam& exam, const DiskSpace& space) {
  const HostDrive& drive = *space.host;
  const std::string seen =
      fmt::format("Windows drive {}, which {} WSL's disk, has {} free (`df` claims {})", drive.name,
                  drive.disk_folder.empty() ? "probably holds" : "holds", human_bytes(drive.free),
                  human_bytes(space.free));
  if (drive.free < kLowOnWindows) {
    return exam.report(
        drive.free < kFullOnWindows ? Level::error : Level::warning, "disk.windows_drive_low",
        seen + ". If it fills, writes fail with I/O errors and WSL may not start again",
        on_windows(fmt::format("free space on {}, or shrink WSL's disk:", drive.name)) + "\n" +
            how_to_reclaim(drive));
  }
  exam.ok("disk.windows_drive", seen);
}

void check_virtual_disk(const Exam& exam, const DiskSpace& space) {
  // Blocks reserved for root count as used here, which only understates the gain.
  const uint64_t used = space.total - std::min(space.free, space.total);
  const uint64_t size = probe_virtual_disk(exam, *space.host).value_or(0);
  if (size < used + kWorthReclaiming) return;
  exam.note("disk.grown",
            fmt::format("WSL's disk takes {} on Windows but holds at most {}: it does not shrink "
                        "when files are deleted",
                        human_bytes(size), human_bytes(used)),
            how_to_reclaim(*space.host));
}

void check_cache(const Exam& exam) {
  const fs::path folder = probe_cache_folder(exam);
  const Mount& mount = exam.mounts.find(folder);
  const std::string seen = fmt::format("the cache {} is on {}", folder.string(), mount.describe());
  const std::string move = in_linux(
      "point FERRY_CACHE_DIR at a local Linux disk, such as `export "
      "FERRY_CACHE_DIR=/var/tmp/ferry`");
  if (mount.kind == MountKind::windows || mount.kind == MountKind::network) {
    return exam.warning("disk.slow_cache", seen + ", so a copy there is no faster than the data",
                        move);
  }
  if (mount.kind == MountKind::memory) {
    return exam.warning("disk.cache_in_memory",
                        seen + ", so it takes RAM from training and is lost at shutdown", move);
  }
  if (mount.has_option("ro")) {
    const bool failed_disk = exam.on_wsl2() && mount.point == "/" && !exam.environment.container;
    if (!failed_disk)
      return exam.warning("disk.cache_read_only", seen + ", mounted read-only", move);
    return exam.error(
        "disk.read_only",
        "WSL's disk has turned read-only, as it does after an I/O error; the usual "
        "cause is a full Windows drive",
        on_windows("free space on the drive that holds ext4.vhdx") + then_restart_wsl());
  }
  const auto space = probe_space(exam, folder);
  if (!space) return exam.ok("disk.cache", seen);
  const std::string with_room =
      fmt::format("{}, with {} free", seen, human_bytes(space->real_free()));
  if (space->free >= kLowOnLinux) return exam.ok("disk.cache", with_room);
  exam.warning("disk.low", with_room,
               in_linux("free some space (`ferry cache` lists Ferry's share), or point "
                        "FERRY_CACHE_DIR at a larger disk"));
}

void check_windows_drives(const Exam& exam) {
  const auto here = exam.machine.link_target("/proc/self/cwd");
  if (here && exam.mounts.find(*here).kind == MountKind::windows) {
    exam.note("disk.working_on_windows",
              fmt::format("this folder is on {}, where each file operation takes about a "
                          "millisecond. Ferry copies data from there once, but Git, builds and "
                          "checkpoints stay slow",
                          exam.mounts.find(*here).describe()),
              in_linux("work under your Linux home (`cd ~`); datasets can stay where they are"));
  }
  exam.note("disk.defender",
            "Microsoft Defender may scan each file that WSL reads from a Windows drive. Excluding "
            "a dataset can speed up its first read, at the price of that folder's protection",
            on_windows(R"(only for data you trust, in PowerShell as administrator: )"
                       R"(`Add-MpPreference -ExclusionPath D:\your\dataset`)") +
                "\n" + in_linux("`ferry bench FOLDER` before and after shows whether it helped"));
}

}  // namespace

void check_disks(Exam& exam) {
  check_cache(exam);
  if (exam.mounts.find("/tmp").kind == MountKind::memory) {
    exam.note("disk.tmp_in_memory",
              "/tmp is in RAM, where a quota can end writes long before the disk is full",
              in_linux("keep datasets and run.dir out of /tmp"));
  }
  if (const auto space = probe_space(exam, "/"); space && space->host) {
    check_host_drive(exam, *space);
    check_virtual_disk(exam, *space);
  }
  if (exam.environment.is_wsl()) check_windows_drives(exam);
}

}  // namespace ferry::doctor
