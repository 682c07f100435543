// Where this process stands in its group, and how that passes through the environment.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace ferry::detail {

constexpr int kMostLocalRanks = 256;
constexpr const char* kLoopback = "127.0.0.1";

struct Placement {
  int rank = 0;
  int size = 1;
  // Unset: the ranks work it out among themselves.
  std::optional<int> local_rank;
  // Of the store, on rank 0's host. Port 0 is any that is free.
  std::string host = kLoopback;
  int port = 0;
  bool one_host = true;
  // torchrun runs the store; otherwise rank 0 does.
  bool store_is_running = false;
  // This process starts the others.
  bool launches = false;
  // Or was started so, by this one.
  int launcher_pid = 0;
};

// Nothing for a process on its own. Missing or wrong variables are an InputError.
std::optional<Placement> read_placement();

// "NAME=value" for a rank that this process starts.
std::vector<std::string> variables_for(int rank, int size, int port);

}  // namespace ferry::detail
