#include <ferry/dist/detail/rendezvous.h>

#include <unistd.h>

#include <random>
#include <thread>

#include <ferry/base/error.h>
#include <ferry/base/log.h>
#include <ferry/base/stop.h>
#include <ferry/base/stopwatch.h>
#include <ferry/base/text.h>
#include <ferry/dist/detail/failure.h>
#include <ferry/dist/packet.h>

namespace ferry::detail {
namespace {
using namespace std::chrono_literals;

constexpr const char* kDoorKey = "ferry/door";
constexpr auto kPause = 50ms;
constexpr double kSecondsBeforeNotice = 10;
constexpr double kSecondsToMeet = 600;

// The checks between two attempts.
class Waiting {
 public:
  explicit Waiting(const Placement& placement) : placement_(placement) {}

  void go_on(const std::string& awaited) {
    throw_if_stopped();
    if (placement_.launcher_pid != 0 && getppid() != placement_.launcher_pid) {
      Failure::loss_of(0, "ended before all had joined").raise();
    }
    if (clock_.seconds() > kSecondsToMeet) {
      throw Error("waited " + human_duration(kSecondsToMeet) + " for " + awaited,
                  "start every rank with the same WORLD_SIZE, MASTER_ADDR and MASTER_PORT, and let "
                  "the hosts reach one another on all ports");
    }
    if (clock_.seconds() > kSecondsBeforeNotice && !std::exchange(noticed_, true)) {
      log::info("waiting for " + awaited);
    }
  }

 private:
  const Placement& placement_;
  Stopwatch clock_;
  bool noticed_ = false;
};

// c10d would wait too, but deaf to signals, and with a page of warnings.
Store reach_store(const Placement& placement, Waiting& waiting) {
  for (std::string why_not; !connect_to(placement.host, placement.port, why_not);) {
    waiting.go_on("rank 0 at " + placement.host + ", port " + std::to_string(placement.port) +
                  " (" + why_not + ")");
    std::this_thread::sleep_for(4 * kPause);
  }
  return {placement.host, placement.port};
}

Store serve_store(const Placement& placement, LocalRanks& children) {
  Socket listener = listen_on(placement.port, placement.one_host);
  const int port = port_of(listener);
  Store store(kLoopback, port, std::move(listener));
  if (placement.launches) children.start(placement.size, port);
  return store;
}

std::string new_token() {
  std::random_device chance;
  return std::to_string(chance()) + "-" + std::to_string(chance());
}

// Keeps `line` if a rank of this group speaks on it.
void admit(Socket line, Meeting& meeting) {
  const std::string greeting = pack(meeting.member.token);
  const std::optional<std::string> hello = receive_message(line);
  if (!hello || !hello->starts_with(greeting)) return;
  int rank = 0;
  int size = 0;
  PacketReader(std::string_view(*hello).substr(greeting.size())).get(rank, size);
  std::string problem;
  if (size != meeting.member.size) {
    problem = "WORLD_SIZE is " + std::to_string(size) + " for rank " + std::to_string(rank) +
              ", and " + std::to_string(meeting.member.size) + " for rank 0";
  } else if (meeting.lines.at(rank)) {
    problem = "two processes have RANK=" + std::to_string(rank);
  } else {
    meeting.lines[rank] = std::move(line);
    return;
  }
  // So that it hears why, with the others.
  meeting.lines.push_back(std::move(line));
  throw InputError(problem, "give all processes one WORLD_SIZE, and each a RANK of its own");
}

void wait_for_all(const Socket& door, Meeting& meeting, LocalRanks& children, Waiting& waiting) {
  while (true) {
    std::vector<std::string> missing;
    for (int rank = 1; rank < meeting.member.size; ++rank) {
      if (!meeting.lines[rank]) missing.push_back(std::to_string(rank));
      if (const auto ending = children.ending_of(rank)) {
        throw_if_stopped();
        Failure::loss_of(rank, *ending).raise();
      }
    }
    if (missing.empty()) return;
    waiting.go_on("rank " + join(missing));
    if (Socket line = accept_on(door, kPause)) admit(std::move(line), meeting);
  }
}

Meeting host_meeting(const Placement& placement, LocalRanks& children, Waiting& waiting) {
  const Store store = placement.store_is_running ? reach_store(placement, waiting)
                                                 : serve_store(placement, children);
  Meeting meeting{{store, new_token(), 0, placement.size}, kLoopback};
  meeting.lines.resize(placement.size);
  const Socket door = listen_on(0, placement.one_host);
  store.set(kDoorKey, pack(port_of(door), meeting.member.token));
  const auto tell_all = [&](bool welcome, const std::string& text) {
    for (const Socket& line : meeting.lines) {
      if (line) send_message(line, pack(welcome, text));
    }
  };
  try {
    wait_for_all(door, meeting, children, waiting);
  } catch (...) {
    tell_all(false, Failure::of(std::current_exception()).encode());
    throw;
  }
  // This host's name may resolve to loopback here, so its address is where other hosts found it.
  for (const Socket& line : meeting.lines) {
    if (line && is_loopback(meeting.address) && !is_loopback(address_of(line))) {
      meeting.address = address_of(line);
    }
  }
  tell_all(true, meeting.address);
  return meeting;
}

// Nothing if that door was an earlier attempt's.
std::optional<Meeting> knock(const Placement& placement, const Store& store,
                             const std::string& door, Waiting& waiting) {
  int port = 0;
  Meeting meeting{{store, "", placement.rank, placement.size}};
  PacketReader(door).get(port, meeting.member.token);
  std::string why_not;
  Socket line = connect_to(placement.one_host ? kLoopback : placement.host, port, why_not);
  if (!line) return std::nullopt;
  send_message(line, pack(meeting.member.token, placement.rank, placement.size));
  while (!is_readable(line, 4 * kPause)) {
    waiting.go_on("the other ranks");
    if (store.find(kDoorKey) != door) return std::nullopt;
  }
  const std::optional<std::string> answer = receive_message(line);
  if (!answer) return std::nullopt;
  bool welcome = false;
  std::string text;
  PacketReader(*answer).get(welcome, text);
  if (!welcome) Failure::decode(text).raise();
  meeting.address = is_loopback(address_of(line)) ? text : address_of(line);
  meeting.lines.push_back(std::move(line));
  return meeting;
}

Meeting attend_meeting(const Placement& placement, Waiting& waiting) {
  const Store store = reach_store(placement, waiting);
  while (true) {
    if (const std::optional<std::string> door = store.find(kDoorKey)) {
      if (auto meeting = knock(placement, store, *door, waiting)) return std::move(*meeting);
    }
    waiting.go_on("rank 0 at " + placement.host);
    std::this_thread::sleep_for(kPause);
  }
}

}  // namespace

Meeting meet(const Placement& placement, LocalRanks& children) {
  Waiting waiting(placement);
  try {
    return placement.rank == 0 ? host_meeting(placement, children, waiting)
                               : attend_meeting(placement, waiting);
  } catch (const Error&) {
    throw;
  } catch (const std::exception&) {
    throw_if_stopped();
    throw Error("the ranks could not meet at " + placement.host + ": " +
                    Failure::of(std::current_exception()).message,
                "see whether rank 0 has ended, and why");
  }
}

}  // namespace ferry::detail
