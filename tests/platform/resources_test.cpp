#include <csignal>

#include <ferry/base/stop.h>
#include <ferry/base/stopwatch.h>
#include <ferry/platform/disk.h>
#include <ferry/platform/process.h>
#include <ferry/platform/resources.h>

#include "platform/captured.h"
#include "support/test.h"

using namespace ferry;
using namespace ferry::test;

namespace {

constexpr uint64_t kGiB = uint64_t{1} << 30;

void write_host(const Captured& tree) {
  tree.write("proc/meminfo",
             "MemTotal: 16777216 kB\nMemAvailable: 10485760 kB\nSwapTotal: 1024 kB\n");
  tree.write("proc/self/status", "Name:\tferry\nCpus_allowed_list:\t0-7,12,14-16\n");
}

}  // namespace

TEST_CASE("without limits, memory and cores are the machine's") {
  const Captured tree("");
  write_host(tree);
  tree.write("sys/fs/cgroup/memory.max", "max\n");
  tree.write("sys/fs/cgroup/cpu.max", "max 100000\n");
  const Memory memory = read_memory(tree.machine());
  CHECK(memory.available == 10 * kGiB);
  CHECK(memory.limit() == 16 * kGiB);
  CHECK(memory.swap_total == 1 << 20);
  CHECK(usable_cores(tree.machine()) == 12);
  CHECK(read_memory().available > 0);
}

TEST_CASE("a cgroup v2 limit above the process's own group counts, less its page cache") {
  const Captured tree("30 523 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw");
  write_host(tree);
  tree.write("proc/self/cgroup", "0::/jobs/7\n");
  tree.write("sys/fs/cgroup/jobs/7/memory.max", "max\n");
  tree.write("sys/fs/cgroup/jobs/memory.max", std::to_string(4 * kGiB));
  tree.write("sys/fs/cgroup/jobs/memory.current", std::to_string(3 * kGiB));
  tree.write("sys/fs/cgroup/jobs/memory.stat", "inactive_file 1073741824\nactive_file 0\n");
  tree.write("sys/fs/cgroup/jobs/cpu.max", "250000 100000\n");
  CHECK(read_memory(tree.machine()).available == 2 * kGiB);
  CHECK(read_memory(tree.machine()).cgroup_limit == 4 * kGiB);
  CHECK(usable_cores(tree.machine()) == 3);
}

TEST_CASE("cgroup v1 limits count, as a container sees them") {
  const Captured tree(
      "31 523 0:27 /docker/ab /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n"
      "32 523 0:28 /docker/ab /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct");
  write_host(tree);
  tree.write("proc/self/cgroup", "4:memory:/docker/ab\n2:cpu,cpuacct:/docker/ab\n");
  tree.write("sys/fs/cgroup/memory/memory.limit_in_bytes", std::to_string(8 * kGiB));
  tree.write("sys/fs/cgroup/memory/memory.usage_in_bytes", std::to_string(7 * kGiB));
  tree.write("sys/fs/cgroup/memory/memory.stat", "active_file 5\ntotal_active_file 2147483648\n");
  tree.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "200000\n");
  tree.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  CHECK(read_memory(tree.machine()).available == 3 * kGiB);
  CHECK(usable_cores(tree.machine()) == 2);
}

TEST_CASE("the Windows drive behind WSL2's disk bounds its free space") {
  const Captured tree(kDriveC + std::string("81 523 8:113 / /mnt/wsl/big rw - ext4 /dev/sdh1 rw"));
  tree.write("mnt/c/pagefile.sys", "");
  const DiskSpace home = disk_space("/home/u/.cache/not/yet/made", tree.mounts());
  REQUIRE(home.host);
  CHECK(home.host->name == "C:");
  CHECK(home.total > 0);
  CHECK_FALSE(disk_space("/mnt/wsl/big/cache", tree.mounts()).host);

  const DiskSpace nearly_full{1000 * kGiB, 900 * kGiB, HostDrive{"C:", 500 * kGiB, 12 * kGiB}};
  CHECK(nearly_full.real_free() == 12 * kGiB);
  CHECK(nearly_full.usable() == 7 * kGiB);
}

TEST_CASE("the registry says where a distribution's disk is") {
  const std::string registry =
      "HKEY_CURRENT_USER\\Lxss\\{1}\r\n    BasePath    REG_SZ    \\\\?\\C:\\Docker\\wsl\r\n"
      "    DistributionName    REG_SZ    docker-desktop\r\n\r\n"
      "HKEY_CURRENT_USER\\Lxss\\{2}\r\n    DistributionName    REG_SZ    Ubuntu\r\n"
      "    BasePath    REG_SZ    D:\\My WSL\\Ubuntu\r\n";
  CHECK(distribution_folder(registry, "Ubuntu") == "D:\\My WSL\\Ubuntu");
  CHECK(distribution_folder(registry, "docker-desktop") == "C:\\Docker\\wsl");
  CHECK(distribution_folder(registry, "") == "D:\\My WSL\\Ubuntu");
  CHECK(distribution_folder(registry, "Debian").empty());
}

TEST_CASE("a child's output and end are reported, and a hung one is killed") {
  using End = ChildResult::End;
  const ChildResult exited =
      run_child({"sh", "-c", "echo $WORD; head -c 300000 /dev/zero >&2; exit 3"},
                {.timeout_seconds = 60, .environment = {"WORD=hello"}});
  CHECK(exited.end == End::exited);
  CHECK(exited.code == 3);
  CHECK(exited.out == "hello\n");
  CHECK(exited.err.size() == 300000);
  CHECK(run_child({"sh", "-c", "kill -TERM $$"}).code == SIGTERM);
  CHECK(run_child({"/no/such/program"}).end == End::not_started);

  const Stopwatch clock;
  CHECK(run_child({"sleep", "60"}, {.timeout_seconds = 0.1}).end == End::timed_out);
  request_stop(SIGINT);
  const ChildResult stopped = run_child({"sleep", "60"}, {.timeout_seconds = 60});
  request_stop(0);
  CHECK(stopped.end == End::signalled);
  CHECK(stopped.code == SIGINT);
  CHECK(clock.seconds() < 20);
}
