#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <ferry/platform/machine.h>

namespace ferry {

enum class MountKind {
  local,
  // tmpfs or ramfs.
  memory,
  // A Windows drive or share seen from WSL: drvfs, 9p or virtiofs.
  windows,
  // NFS, SMB, a cluster filesystem, or a folder shared by a virtual machine's host.
  network,
  // Fast or slow: only a probe can tell.
  fuse,
};

struct Mount {
  // Negative where only /proc/mounts was there to read.
  int id = -1;
  // "major:minor".
  std::string device;
  // The folder of the filesystem that shows at `point`; not "/" for a bind mount.
  std::string root = "/";
  std::filesystem::path point;
  std::string type;
  std::string source;
  // The mount's own options, then the filesystem's, with commas between.
  std::string options;
  MountKind kind = MountKind::local;
  // What Windows calls `point`, without a final backslash: `C:`, `C:\data` or `\\nas\data`.
  // Empty where that is not known.
  std::string windows_path;

  bool has_option(std::string_view option) const;
  // "Windows drive C: (9p)", "a network mount (nfs4)", "ext4".
  std::string describe() const;
};

class MountTable {
 public:
  explicit MountTable(const Machine& machine = {});

  const Machine& machine() const { return machine_; }
  const std::vector<Mount>& all() const { return mounts_; }

  // The mount that holds `path`, or would hold it, through any symlinks. Without a mount table,
  // everything is on one local mount.
  const Mount& find(const std::filesystem::path& path) const;

 private:
  Machine machine_;
  std::vector<Mount> mounts_;
  Mount unknown_{.point = "/", .type = "unknown"};
};

// Whether `path` is `folder` or lies under it, judged by whole components and nothing else.
bool is_within(const std::filesystem::path& path, const std::filesystem::path& folder);

}  // namespace ferry
