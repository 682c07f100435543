#include <ferry/base/stop.h>

#include <unistd.h>

#include <atomic>
#include <csignal>

#include <ferry/base/error.h>

namespace ferry {
namespace {

std::atomic<int> requested{0};

void on_signal(int signal) {
  int earlier = 0;
  if (!requested.compare_exchange_strong(earlier, signal) && signal == SIGINT) _exit(128 + signal);
}

}  // namespace

void stop_on_signals() {
  struct sigaction action{};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction before{};
    sigaction(signal, nullptr, &before);
    const bool under_nohup = signal == SIGHUP && before.sa_handler == SIG_IGN;
    if (!under_nohup) sigaction(signal, &action, nullptr);
  }
  // A closed terminal or pipe must not kill the run before it has saved.
  std::signal(SIGPIPE, SIG_IGN);
}

void request_stop(int signal) { requested = signal; }

int stop_signal() { return requested; }

void throw_if_stopped() {
  if (const int signal = requested) throw Stopped(signal);
}

}  // namespace ferry
