#include <ferry/dist/detail/placement.h>

#include <unistd.h>

#include <charconv>
#include <climits>
#include <cstdlib>
#include <string_view>

#include <ferry/base/error.h>
#include <ferry/base/text.h>
#include <ferry/dist/detail/socket.h>

namespace ferry::detail {
namespace {

constexpr int kMostRanks = 1 << 16;
constexpr const char* kHint =
    "set RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT as torchrun does, or unset WORLD_SIZE to "
    "train in one process";

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : std::string(trim(value));
}

std::optional<int> number(const char* name, int low, int high) {
  const std::string text = variable(name);
  if (text.empty()) return std::nullopt;
  int value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value < low || value > high) {
    throw InputError(std::string(name) + " is `" + text + "`, and must be a number from " +
                         std::to_string(low) + " to " + std::to_string(high),
                     kHint);
  }
  return value;
}

}  // namespace

std::optional<Placement> read_placement() {
  const std::optional<int> size = number("WORLD_SIZE", 1, kMostRanks);
  if (!size) return std::nullopt;
  for (const char* name : {"RANK", "MASTER_ADDR", "MASTER_PORT"}) {
    if (!variable(name).empty()) continue;
    if (size == 1) return std::nullopt;
    throw InputError("WORLD_SIZE is set, but " + std::string(name) + " is not", kHint);
  }
  Placement placement{.rank = *number("RANK", 0, *size - 1),
                      .size = *size,
                      .local_rank = number("LOCAL_RANK", 0, *size - 1),
                      .host = variable("MASTER_ADDR"),
                      .port = *number("MASTER_PORT", 1, 65'535),
                      .store_is_running = variable("TORCHELASTIC_USE_AGENT_STORE") == "True",
                      .launcher_pid = number("FERRY_LAUNCHER_PID", 1, INT_MAX).value_or(0)};
  const std::optional<int> local_size = number("LOCAL_WORLD_SIZE", 1, *size);
  placement.one_host = local_size ? local_size == size : size == 1 || is_loopback(placement.host);
  if (placement.one_host && !placement.store_is_running) placement.host = kLoopback;
  return placement;
}

std::vector<std::string> variables_for(int rank, int size, int port) {
  return {
      "RANK=" + std::to_string(rank),          "LOCAL_RANK=" + std::to_string(rank),
      "WORLD_SIZE=" + std::to_string(size),    "LOCAL_WORLD_SIZE=" + std::to_string(size),
      std::string("MASTER_ADDR=") + kLoopback, "MASTER_PORT=" + std::to_string(port),
      "TORCHELASTIC_USE_AGENT_STORE=False",    "FERRY_LAUNCHER_PID=" + std::to_string(getpid())};
}

}  // namespace ferry::detail
