#include <ferry/dist/detail/link.h>

#include <cstdlib>
#include <future>

#include <ferry/base/error.h>
#include <ferry/base/log.h>
#include <ferry/base/stop.h>

namespace ferry::detail {
namespace {
using namespace std::chrono_literals;

constexpr auto kPollInterval = 100ms;
// c10d may notice a loss before the lifeline, which knows more.
constexpr auto kTimeForNews = 3s;
constexpr auto kTimeToConnect = 5min;
constexpr const char* kNetworkHint =
    "let the hosts reach one another on all ports; GLOO_SOCKET_IFNAME names the interface to use";
constexpr const char* kNcclHint = "NCCL_DEBUG=INFO shows more, and FERRY_NCCL=0 uses Gloo instead";

// A backend's destructor waits for its transfers, which a lost rank may never finish.
void never_destroy(std::shared_ptr<Backend> backend) {
  static std::mutex mutex;
  static auto* const kept = new std::vector<std::shared_ptr<Backend>>;
  const std::lock_guard lock(mutex);
  kept->push_back(std::move(backend));
}

}  // namespace

class Link::WatchedTransfer final : public Transfer {
 public:
  WatchedTransfer(Link& link, std::unique_ptr<Transfer> inner, const char* hint)
      : link_(link), inner_(std::move(inner)), number_(link.started_), hint_(hint) {}

  bool wait(std::chrono::milliseconds /*patience*/) override {
    while (!is_done()) {
      if (const std::optional<int> rank = link_.lifeline_.absent_from(number_)) {
        link_.report(Failure::loss_of(*rank, "has left while the others need it"));
      }
      link_.throw_if_broken();
    }
    return true;
  }

 private:
  bool is_done() {
    try {
      return inner_->wait(kPollInterval);
    } catch (const std::exception&) {
      link_.explain("an exchange between the ranks failed", hint_);
    }
  }

  Link& link_;
  std::unique_ptr<Transfer> inner_;
  int64_t number_;
  const char* hint_;
};

Link::Link(const Placement& placement)
    : one_host_(placement.one_host),
      meeting_(meet(placement, children_)),
      lifeline_(placement.rank, placement.size, std::move(meeting_.lines), children_,
                [this] { abort_nccl(); }) {
  gloo_ = connect("Gloo", kNetworkHint, [member = meeting_.member, address = meeting_.address] {
    return connect_gloo(member, address);
  });
}

Link::~Link() {
  const bool unwinding = std::uncaught_exceptions() > 0;
  if (unwinding && !has_shared_failure()) {
    report(Failure::loss_of(meeting_.member.rank, "has ended with an error"));
  }
  if (!lifeline_.leave(started_)) {
    never_destroy(gloo_);
    never_destroy(nccl_);
    return;
  }
  try {
    if (nccl_) nccl_->shut_down();
  } catch (const std::exception& error) {
    log::debug(error.what());
  }
  if (!unwinding && !has_shared_failure()) children_.wait();
}

// On a thread that can be left behind, should a rank die meanwhile.
std::shared_ptr<Backend> Link::connect(const char* name, const char* hint,
                                       std::function<std::shared_ptr<Backend>()> work) {
  std::packaged_task<std::shared_ptr<Backend>()> task(std::move(work));
  auto result = task.get_future();
  std::thread(std::move(task)).detach();
  for (int polls = 1; result.wait_for(kPollInterval) != std::future_status::ready; ++polls) {
    if (const int signal = stop_signal()) report({Failure::Kind::stop, signal});
    if (polls * kPollInterval >= kTimeToConnect) {
      report({.message = std::string(name) + " has not connected the ranks in five minutes",
              .hint = hint});
    }
    throw_if_broken();
  }
  try {
    return result.get();
  } catch (const std::exception&) {
    explain(std::string(name) + " cannot connect the ranks", hint);
  }
}

void Link::connect_nccl(int card) {
  // NCCL listens too, and has no other way to be told where.
  if (one_host_) setenv("NCCL_SOCKET_IFNAME", "lo", /*overwrite=*/0);
  auto backend = connect("NCCL", kNcclHint, [member = meeting_.member, card] {
    return detail::connect_nccl(member, card);
  });
  const std::lock_guard lock(nccl_mutex_);
  nccl_ = std::move(backend);
  nccl_card_ = card;
}

void Link::abort_nccl() {
  const std::lock_guard lock(nccl_mutex_);
  if (!nccl_) return;
  std::thread([backend = nccl_] {
    try {
      backend->abort();
    } catch (const std::exception& error) {
      log::debug(error.what());
    }
  }).detach();
}

std::unique_ptr<Transfer> Link::start(Collective what, const at::Tensor& tensor, bool by_nccl) {
  throw_if_broken();
  ++started_;
  const char* hint = by_nccl ? kNcclHint : kNetworkHint;
  try {
    return std::make_unique<WatchedTransfer>(*this, (by_nccl ? nccl_ : gloo_)->start(what, tensor),
                                             hint);
  } catch (const std::exception&) {
    explain("an exchange between the ranks could not start", hint);
  }
}

void Link::throw_if_broken() {
  if (const std::optional<Failure> failure = lifeline_.failure()) failure->raise();
}

// Call it in the handler of c10d's exception.
void Link::explain(const std::string& problem, const char* hint) {
  const Failure own{.message = problem + ": " + Failure::of(std::current_exception()).message,
                    .hint = hint};
  if (const std::optional<Failure> cause = lifeline_.failure(kTimeForNews)) cause->raise();
  report(own.on_rank(meeting_.member.rank));
  own.raise();
}

}  // namespace ferry::detail
