#pragma once

#include <ferry/platform/mounts.h>

#include "support/support.h"

namespace ferry::test {

constexpr const char* kWsl2Kernel = "6.6.87.2-microsoft-standard-WSL2";
constexpr const char* kExt4Root = "523 504 8:96 / / rw,relatime - ext4 /dev/sdg rw,discard\n";
constexpr const char* kDriveC =
    R"(487 523 0:159 / /mnt/c rw,noatime - 9p C:\134 rw,aname=drvfs;path=C:\;uid=1000;)"
    "symlinkroot=/mnt/,cache=0x5,access=client,msize=65536,trans=fd\n";

// A machine with this kernel and, beside an ext4 root, these lines of mountinfo.
struct Captured : TempDir {
  explicit Captured(const std::string& mounts, const std::string& kernel = kWsl2Kernel) {
    write("proc/sys/kernel/osrelease", kernel + "\n");
    write("proc/self/mountinfo", kExt4Root + mounts + "\n");
  }

  Machine machine() const { return Machine(path()); }
  MountTable mounts() const { return MountTable(machine()); }
};

}  // namespace ferry::test
