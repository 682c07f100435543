#include <ferry/dist/detail/local_ranks.h>

#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <thread>

#include <ferry/base/log.h>
#include <ferry/dist/detail/placement.h>
#include <ferry/platform/process.h>

namespace ferry::detail {
namespace {
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto kTimeToEnd = 10s;

std::string describe(int status) {
  if (!WIFSIGNALED(status)) return "exited with code " + std::to_string(WEXITSTATUS(status));
  return "was killed by signal " + std::to_string(WTERMSIG(status)) + " (" +
         strsignal(WTERMSIG(status)) + ")";
}

}  // namespace

LocalRanks::~LocalRanks() {
  const auto deadline = Clock::now() + kTimeToEnd;
  for (Child& child : children_) {
    if (status_of(child, std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()))) {
      continue;
    }
    kill(child.pid, SIGKILL);
    status_of(child, kTimeToEnd);
  }
}

void LocalRanks::start(int size, int port) {
  for (int rank = 1; rank < size; ++rank) {
    children_.push_back({start_copy_of_program(variables_for(rank, size, port))});
  }
}

std::optional<int> LocalRanks::status_of(Child& child, std::chrono::milliseconds patience) {
  for (const auto deadline = Clock::now() + patience;; std::this_thread::sleep_for(10ms)) {
    const std::lock_guard lock(mutex_);
    // The call fails where the program has reaped the child itself; that counts as a clean end.
    if (int status = 0; !child.status && waitpid(child.pid, &status, WNOHANG) != 0) {
      child.status = status;
    }
    if (child.status || Clock::now() >= deadline) return child.status;
  }
}

std::optional<std::string> LocalRanks::ending_of(int rank, std::chrono::milliseconds patience) {
  if (rank < 1 || rank > std::ssize(children_)) return std::nullopt;
  const std::optional<int> status = status_of(children_[rank - 1], patience);
  return status ? std::optional(describe(*status)) : std::nullopt;
}

void LocalRanks::wait() {
  for (size_t at = 0; at < children_.size(); ++at) {
    std::optional<int> status;
    while (!status) status = status_of(children_[at], 1s);
    if (*status != 0) log::warn("rank " + std::to_string(at + 1) + " " + describe(*status));
  }
}

}  // namespace ferry::detail
