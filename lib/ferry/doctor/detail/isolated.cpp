#include <ferry/doctor/detail/isolated.h>

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstring>
#include <thread>

#include <ferry/base/text.h>

namespace ferry::doctor {
namespace {

struct SharedText {
  void append(std::string_view text) {
    if (text.size() > bytes.size() - size) return;
    text.copy(bytes.data() + size, text.size());
    size += text.size();
  }
  std::string read() const { return {bytes.data(), std::min(size.load(), bytes.size())}; }

  std::atomic<size_t> size;
  std::array<char, 1 << 20> bytes;
};

void pause_briefly() { std::this_thread::sleep_for(std::chrono::milliseconds(2)); }

}  // namespace

// Shared memory rather than pipes: a child never blocks on a parent that is waiting for another.
struct Isolated::Mailbox {
  SharedText sent, thrown;
};

Isolated::Isolated(const std::function<void(const Send&)>& work) {
  void* zeroed =
      mmap(nullptr, sizeof(Mailbox), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (zeroed != MAP_FAILED) {
    mailbox_ = static_cast<Mailbox*>(zeroed);
    child_ = fork();
  }
  if (child_ < 0) start_error_ = errno;
  if (child_ == 0) run_as_child(work);
}

Isolated::~Isolated() {
  if (child_ > 0) kill_child();
  if (mailbox_ != nullptr) munmap(mailbox_, sizeof(Mailbox));
}

void Isolated::run_as_child(const std::function<void(const Send&)>& work) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core_file{};
  setrlimit(RLIMIT_CORE, &no_core_file);
  for (const int fatal : {SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE}) std::signal(fatal, SIG_DFL);
  // A driver's chatter must not reach the JSON, nor a child that cannot die hold a pipe open.
  const int nowhere = open("/dev/null", O_RDWR);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(nowhere, stream);
  try {
    work([&](std::string_view text) { mailbox_->sent.append(text); });
    _exit(0);
  } catch (const std::exception& error) {
    mailbox_->thrown.append(error.what());
  } catch (...) {
    mailbox_->thrown.append("an unknown exception");
  }
  _exit(1);
}

// A process that is stuck in a driver ignores even SIGKILL, so the wait ends.
void Isolated::kill_child() {
  kill(child_, SIGKILL);
  for (int tries = 0; tries < 100 && waitpid(child_, nullptr, WNOHANG) == 0; ++tries) {
    pause_briefly();
  }
  child_ = -1;
}

ChildResult Isolated::wait(double timeout_seconds) {
  if (child_ < 0) return {.code = start_error_};
  ChildResult result{.end = ChildResult::End::timed_out};
  int status = 0;
  bool ended = false;
  while (true) {
    ended = waitpid(child_, &status, WNOHANG) != 0;
    if (ended || age_.seconds() > timeout_seconds) break;
    pause_briefly();
  }
  if (ended) {
    child_ = -1;
    result.end = WIFSIGNALED(status) ? ChildResult::End::signalled : ChildResult::End::exited;
    result.code = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status);
  } else {
    kill_child();
  }
  result.out = mailbox_->sent.read();
  result.err = mailbox_->thrown.read();
  return result;
}

std::string_view reason_in(std::string_view output) {
  constexpr std::string_view kError = "error: ";
  const auto lines = split(trim(output), '\n');
  for (const std::string_view line : lines) {
    if (line.starts_with(kError)) return line.substr(kError.size());
  }
  return lines.back();
}

std::string describe_failure(const ChildResult& result) {
  switch (result.end) {
    case ChildResult::End::timed_out:
      return "did not answer in time";
    case ChildResult::End::signalled:
      return fmt::format("crashed ({})", strsignal(result.code));
    case ChildResult::End::not_started:
      return fmt::format("could not start ({})", std::strerror(result.code));
    case ChildResult::End::exited:
      break;
  }
  const std::string_view reason = reason_in(result.err);
  return reason.empty() ? fmt::format("failed with exit code {}", result.code)
                        : fmt::format("failed: {}", reason);
}

}  // namespace ferry::doctor
