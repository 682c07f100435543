// RAM, swap, the vm sysctls, and what the kernel has killed.
#include <fmt/core.h>

#include <ferry/base/text.h>
#include <ferry/doctor/checks/checks.h>
#include <ferry/doctor/checks/probes.h>
#include <ferry/platform/resources.h>

namespace ferry::doctor {
namespace fs = std::filesystem;
namespace {

// libtorch and CUDA take about this much before any data is read.
constexpr uint64_t kLeastMemory = 3 * kGib;
constexpr uint64_t kLeastAvailable = kGib;

std::string how_to_get_memory(const Exam& exam, const Memory& memory) {
  if (memory.cgroup_limit) {
    return in_linux(
        exam.environment.container
            ? "raise the container's limit: `docker run --memory=8g ...`"
            : "raise the limit of this job or service (Slurm's --mem, systemd's MemoryMax)");
  }
  if (exam.on_wsl2()) {
    return on_windows(R"(raise `memory=` under [wsl2] in %UserProfile%\.wslconfig)") +
           then_restart_wsl();
  }
  return in_linux(
      "close other programs, or train with data.cache=disk and a lower data.batch_size");
}

void check_size(const Exam& exam, const Memory& memory) {
  const std::string seen =
      fmt::format("{} of RAM{}, {} available; {} of swap", human_bytes(memory.limit()),
                  memory.cgroup_limit ? " (a cgroup's limit)" : "", human_bytes(memory.available),
                  human_bytes(memory.swap_total));
  const uint64_t swapped = memory.swap_total - std::min(memory.swap_free, memory.swap_total);
  const std::string free_some =
      in_linux("see what holds it with `ps aux --sort=-rss | head` and `du -sh /dev/shm`");
  if (memory.limit() < kLeastMemory) {
    exam.warning("memory.small", seen + ": too little to train in comfort",
                 how_to_get_memory(exam, memory));
  } else if (swapped > memory.swap_total / 2 && memory.available < memory.limit() / 10) {
    exam.warning("memory.swapping",
                 fmt::format("{}, of which {} are in use", seen, human_bytes(swapped)),
                 free_some + "\n" + how_to_get_memory(exam, memory));
  } else if (memory.available < kLeastAvailable) {
    exam.warning("memory.low", seen + ": nearly all RAM is taken", free_some);
  } else {
    exam.ok("memory.size", seen);
  }
  if (memory.swap_total == 0 && exam.on_wsl2()) {
    exam.note("memory.no_swap", "there is no swap, so a brief peak in memory kills a process",
              on_windows(R"(set `swap=4GB` under [wsl2] in %UserProfile%\.wslconfig)") +
                  then_restart_wsl());
  }
}

void check_kills(const Exam& exam, const Memory& memory) {
  const std::string log = probe_kernel_log(exam);
  const size_t last = log.rfind("Killed process ");
  const int64_t kills = Fields(exam.read("/proc/vmstat"), ' ').number("oom_kill").value_or(0);
  const bool in_own_group =
      Fields(exam.read("/sys/fs/cgroup/memory.events"), ' ').number("oom_kill") > 0;
  if (last == log.npos && kills == 0 && !in_own_group) return;

  std::string seen = "the kernel has killed a process for lack of memory";
  if (last != log.npos) {
    seen += fmt::format(", most recently: {}",
                        log.substr(last, log.find_first_of(")\n", last) - last + 1));
  }
  // A server's containers share one kernel, and with it one count.
  const bool perhaps_a_neighbour =
      exam.environment.container && !exam.environment.is_wsl() && !in_own_group;
  exam.report(
      perhaps_a_neighbour ? Level::note : Level::warning, "memory.oom_kill",
      std::string(trim(seen)) +
          (perhaps_a_neighbour ? "; it may have been in another container" : ""),
      how_to_get_memory(exam, memory) + "\n" +
          in_linux("if it was a run, `train --resume` carries on from its last checkpoint"));
}

std::string restore(const char* name, int64_t value) {
  return in_linux(
      fmt::format("run `sudo sysctl {}={}`, and remove that name from /etc/sysctl.conf "
                  "and /etc/sysctl.d/",
                  name, value));
}

void check_sysctls(const Exam& exam) {
  const auto value = [&](const char* file) {
    return leading_number(exam.read(fs::path("/proc/sys") / file));
  };
  if (value("vm/overcommit_memory") == 2) {
    exam.warning("sysctl.overcommit",
                 "vm.overcommit_memory is 2, so allocations fail while RAM is still free",
                 restore("vm.overcommit_memory", 0));
  }
  constexpr int kUsualMapCount = 65530;
  if (const auto maps = value("vm/max_map_count"); maps && *maps < kUsualMapCount) {
    exam.warning("sysctl.max_map_count",
                 fmt::format("vm.max_map_count is {}, below Linux's own {}", *maps, kUsualMapCount),
                 restore("vm.max_map_count", kUsualMapCount));
  }
  if (const auto files = value("fs/file-max"); files && *files <= 65536) {
    exam.note("sysctl.file_max",
              fmt::format("fs.file-max is {}: this popular tip lowers the limit", *files),
              restore("fs.file-max", 1 << 20));
  }
  const auto swappiness = value("vm/swappiness");
  const auto dirty = value("vm/dirty_ratio");
  if (swappiness >= 100 && !contains(exam.read("/proc/swaps"), "zram")) {
    exam.note(
        "sysctl.swappiness",
        fmt::format("vm.swappiness is {}, so reading a dataset can push the trainer into swap",
                    *swappiness),
        restore("vm.swappiness", 60));
  } else if (swappiness && dirty) {
    exam.ok("sysctl.vm",
            fmt::format("vm.swappiness is {} and vm.dirty_ratio {}; neither needs tuning",
                        *swappiness, *dirty));
  }
}

void check_cache_dropping(const Exam& exam) {
  std::vector<fs::path> schedules{"/etc/crontab", "/var/spool/cron/crontabs/root"};
  for (const char* folder : {"/etc/cron.d", "/etc/cron.hourly"}) {
    for (fs::path& file : exam.list(folder)) schedules.push_back(std::move(file));
  }
  for (const fs::path& file : schedules) {
    const std::string text = exam.read(file);
    for (const std::string_view line : split(text, '\n')) {
      if (trim(line).starts_with('#') || !contains(line, "drop_caches")) continue;
      return exam.warning("memory.drop_caches",
                          fmt::format("{} drops the page cache on a timer, which prevents no "
                                      "out-of-memory kill and slows the next epoch",
                                      file.string()),
                          in_linux("remove the drop_caches line from " + file.string()));
    }
  }
}

}  // namespace

void check_memory(Exam& exam) {
  const Memory memory = read_memory(exam.machine);
  if (memory.total > 0) check_size(exam, memory);
  check_kills(exam, memory);
  check_sysctls(exam);
  check_cache_dropping(exam);
}

}  // namespace ferry::doctor
