#include <ferry/dist/detail/lifeline.h>

#include <poll.h>
#include <sys/socket.h>

#include <ferry/dist/packet.h>

namespace ferry::detail {
namespace {

enum class News { failure, departure };

}  // namespace

Lifeline::Lifeline(int rank, int size, std::vector<Socket> lines, LocalRanks& children,
                   std::function<void()> on_failure)
    : rank_(rank),
      size_(size),
      lines_(std::move(lines)),
      children_(children),
      on_failure_(std::move(on_failure)),
      listener_([this] { listen(); }) {}

Lifeline::~Lifeline() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  for (const Socket& line : lines_) {
    if (line) shutdown(line.get(), SHUT_RDWR);
  }
  listener_.join();
}

void Lifeline::listen() {
  std::vector<pollfd> watched;
  watched.reserve(lines_.size());
  int open = 0;
  for (const Socket& line : lines_) {
    watched.push_back({.fd = line.get(), .events = POLLIN});
    open += line ? 1 : 0;
  }
  while (open > 0) {
    if (poll(watched.data(), watched.size(), -1) <= 0) continue;
    for (int from = 0; from < std::ssize(watched); ++from) {
      if (watched[from].revents == 0) continue;
      const std::optional<std::string> message = receive_message(lines_[from]);
      if (!message) {
        watched[from].fd = -1;
        --open;
      }
      try {
        hear(from, message);
      } catch (const Error&) {
        report(Failure::of(std::current_exception()));
      }
    }
  }
}

void Lifeline::hear(int from, const std::optional<std::string>& message) {
  std::unique_lock lock(mutex_);
  if (closing_ || failure_ || std::ssize(departures_) == size_) return;
  if (!message) {
    lock.unlock();
    const std::string how = children_.ending_of(from, std::chrono::seconds(1))
                                .value_or("has died, or its host cannot be reached");
    return report(Failure::loss_of(from, how));
  }
  PacketReader reader(*message);
  if (reader.get<News>() == News::failure) {
    return note_failure(Failure::decode(reader.get<std::string_view>()));
  }
  const auto rank = reader.get<int>();
  note_departure(rank, reader.get<int64_t>());
}

void Lifeline::tell_others(const std::string& message) const {
  for (const Socket& line : lines_) {
    if (line) send_message(line, message);
  }
}

void Lifeline::note_failure(const Failure& failure) {
  if (failure_) return;
  failure_ = failure;
  tell_others(pack(News::failure, failure.encode()));
  on_failure_();
  news_.notify_all();
}

void Lifeline::note_departure(int rank, int64_t collectives) {
  departures_[rank] = collectives;
  if (rank_ == 0) tell_others(pack(News::departure, rank, collectives));
  news_.notify_all();
}

std::optional<Failure> Lifeline::failure(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  if (patience.count() > 0) news_.wait_for(lock, patience, [&] { return failure_.has_value(); });
  return failure_;
}

void Lifeline::report(const Failure& failure) {
  const std::lock_guard lock(mutex_);
  note_failure(failure);
}

std::optional<int> Lifeline::absent_from(int64_t collective) {
  const std::lock_guard lock(mutex_);
  for (const auto& [rank, collectives] : departures_) {
    if (collectives < collective) return rank;
  }
  return std::nullopt;
}

bool Lifeline::leave(int64_t collectives) {
  std::unique_lock lock(mutex_);
  if (failure_) return false;
  // The others learn of their own departure from rank 0, so that none closes its line before then.
  if (rank_ == 0) {
    note_departure(0, collectives);
  } else {
    tell_others(pack(News::departure, rank_, collectives));
  }
  news_.wait(lock, [&] { return failure_ || std::ssize(departures_) == size_; });
  return !failure_;
}

}  // namespace ferry::detail
