#include <ferry/platform/resources.h>

#include <sched.h>

#include <algorithm>
#include <charconv>
#include <thread>
#include <vector>

#include <ferry/base/text.h>
#include <ferry/platform/mounts.h>

namespace ferry {
namespace fs = std::filesystem;
namespace {

// Nothing for "max" and "-1", which both mean no limit.
std::optional<uint64_t> leading_number(std::string_view text) {
  text = trim(text);
  uint64_t number = 0;
  const auto result = std::from_chars(text.data(), text.data() + text.size(), number);
  return result.ec == std::errc() ? std::optional(number) : std::nullopt;
}

// What follows `key` on the line that starts with it.
std::string_view after_key(std::string_view text, std::string_view key) {
  for (const std::string_view line : split(text, '\n')) {
    if (line.starts_with(key)) return trim(line.substr(key.size()));
  }
  return {};
}

std::optional<uint64_t> number_in(const Machine& machine, const fs::path& file) {
  return leading_number(machine.read(file).value_or(""));
}

// This process's cgroup folders for `controller`, and all above them, in both versions.
std::vector<fs::path> cgroup_folders(const Machine& machine, const std::string& controller) {
  const MountTable mounts(machine);
  const std::string memberships = machine.read("/proc/self/cgroup").value_or("0::/");
  std::vector<fs::path> folders;
  for (const std::string_view line : split(memberships, '\n')) {
    const std::vector<std::string_view> fields = split(line, ':');
    if (fields.size() < 3) continue;
    const bool version2 = fields[1].empty();
    const std::vector<std::string_view> controllers = split(fields[1], ',');
    if (!version2 && std::ranges::find(controllers, controller) == controllers.end()) continue;

    std::string group(line.substr(fields[0].size() + fields[1].size() + 2));
    fs::path folder = version2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/" + controller;
    for (const Mount& mount : mounts.all()) {
      if (mount.type != (version2 ? "cgroup2" : "cgroup")) continue;
      if (!version2 && !mount.has_option(controller)) continue;
      folder = mount.point;
      // A container's mount starts at its own group.
      if (is_within(group, mount.root)) group.erase(0, mount.root.size());
      break;
    }
    folders.push_back(folder);
    for (const fs::path& part : fs::path(group).relative_path()) folders.push_back(folder /= part);
  }
  return folders;
}

void apply_cgroup(const Machine& machine, const fs::path& group, Memory& memory) {
  uint64_t limit = memory.total;
  for (const char* file : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
    limit = std::min(limit, number_in(machine, group / file).value_or(limit));
  }
  if (limit == memory.total) return;
  memory.cgroup_limit = std::min(limit, memory.limit());

  const std::optional<uint64_t> current = number_in(machine, group / "memory.current");
  uint64_t used =
      current ? *current : number_in(machine, group / "memory.usage_in_bytes").value_or(0);
  const std::string counters = machine.read(group / "memory.stat").value_or("");
  for (const std::string key : {"active_file ", "inactive_file "}) {
    const auto cached = leading_number(after_key(counters, current ? key : "total_" + key));
    used -= std::min(used, cached.value_or(0));
  }
  memory.available = std::min(memory.available, limit - std::min(limit, used));
}

int cores_in_affinity(const Machine& machine) {
  cpu_set_t allowed;
  if (machine.is_live()) {
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0
               ? CPU_COUNT(&allowed)
               : static_cast<int>(std::thread::hardware_concurrency());
  }
  const std::string status = machine.read("/proc/self/status").value_or("");
  uint64_t count = 0;
  for (const std::string_view range : split(after_key(status, "Cpus_allowed_list:"), ',')) {
    const auto first = leading_number(range);
    const auto last = leading_number(split(range, '-').back());
    if (first && last && *first <= *last) count += *last - *first + 1;
  }
  if (count > 0) return static_cast<int>(std::min<uint64_t>(count, CPU_SETSIZE));
  const std::string processors = machine.read("/proc/cpuinfo").value_or("");
  for (const std::string_view line : split(processors, '\n'))
    count += line.starts_with("processor");
  return static_cast<int>(count);
}

}  // namespace

Memory read_memory(const Machine& machine) {
  const std::string info = machine.read("/proc/meminfo").value_or("");
  const auto bytes = [&](std::string_view key) {
    return leading_number(after_key(info, key)).value_or(0) * 1024;
  };
  Memory memory{.total = bytes("MemTotal:"),
                .available = bytes("MemAvailable:"),
                .swap_total = bytes("SwapTotal:"),
                .swap_free = bytes("SwapFree:")};
  // WSL1 has no MemAvailable.
  if (after_key(info, "MemAvailable:").empty()) {
    memory.available = bytes("MemFree:") + bytes("Cached:");
  }
  for (const fs::path& group : cgroup_folders(machine, "memory"))
    apply_cgroup(machine, group, memory);
  return memory;
}

int usable_cores(const Machine& machine) {
  uint64_t cores = cores_in_affinity(machine);
  for (const fs::path& group : cgroup_folders(machine, "cpu")) {
    std::optional<uint64_t> quota = number_in(machine, group / "cpu.cfs_quota_us");
    std::optional<uint64_t> period = number_in(machine, group / "cpu.cfs_period_us");
    if (const auto both = machine.read(group / "cpu.max")) {
      quota = leading_number(*both);
      period = leading_number(split(*both, ' ').back());
    }
    if (quota && period > 0) cores = std::min(cores, (*quota + *period - 1) / *period);
  }
  return std::max(1, static_cast<int>(cores));
}

}  // namespace ferry
