// The memory and cores that this process may use.
#pragma once

#include <cstdint>
#include <optional>

#include <ferry/platform/machine.h>

namespace ferry {

// In bytes.
struct Memory {
  // MemTotal, and the tightest limit of this process's cgroup and those above it, if lower.
  uint64_t total = 0;
  std::optional<uint64_t> cgroup_limit;
  // What can be taken without swapping or an OOM kill: the least of MemAvailable and the room
  // under each cgroup limit. Page cache that can be dropped counts as room.
  uint64_t available = 0;
  uint64_t swap_total = 0;
  uint64_t swap_free = 0;

  uint64_t limit() const { return cgroup_limit.value_or(total); }
};

// Reads a few small files under /proc and /sys: cheap enough to call every second.
Memory read_memory(const Machine& machine = {});

// The affinity mask's cores, or fewer under a cgroup's CPU quota; at least 1.
int usable_cores(const Machine& machine = {});

}  // namespace ferry
