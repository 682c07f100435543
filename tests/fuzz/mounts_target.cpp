#include <ferry/platform/disk.h>
#include <ferry/platform/resources.h>
#include <ferry/platform/windows_path.h>

#include "target.h"

namespace ferry::fuzz {

// A path as typed, then the text of every file that platform/ parses.
std::vector<std::string> seeds() {
  return {
      "\"C:\\a b\"\n"
      R"(4 5 0:1 /x /mnt/c\040 rw shared:1 - 9p C:\134 rw,aname=drvfs;path=C:\;uid=1)"
      "\n"
      "5 1 0:2 /tag /c rw - virtiofs drvfs rw\n",
      "\\\\nas\\d\\e\n"
      R"(4 5 0:1 / /n rw - 9p x rw,aname=drvfs;path=UNC\nas\d;)",
      "~/x\n0::/a\n4:cpu,memory:/b\nMemTotal: 9 kB\nCpus_allowed_list: 0-3,5\n"
      "HKEY_X\n BasePath REG_SZ \\\\?\\D:\\w\n"};
}

void check(std::string_view input) {
  write_file(scratch() / "proc/sys/kernel/osrelease", "microsoft");
  for (const char* file : {"self/mountinfo", "self/cgroup", "self/status", "meminfo"}) {
    write_file(scratch() / "proc" / file, input);
  }
  const Machine machine(scratch());
  const MountTable mounts(machine);
  for (const Mount& mount : mounts.all()) {
    require(!mounts.find(mount.point).describe().empty(), "a mount can be described");
    to_windows_path(mount.point, mounts);
  }
  require(usable_cores(machine) >= 1, "there is a core");
  const Memory memory = read_memory(machine);
  require(memory.limit() <= memory.total, "no limit exceeds the memory");
  distribution_folder(input, "");
  user_path(input.substr(0, input.find('\n')), mounts);
}

}  // namespace ferry::fuzz
