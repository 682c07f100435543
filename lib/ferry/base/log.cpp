#include <ferry/base/log.h>

#include <fcntl.h>
#include <spdlog/details/log_msg_buffer.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <utility>

#include <ferry/base/directory.h>
#include <ferry/base/escape.h>
#include <ferry/base/log_file.h>
#include <ferry/base/log_handler.h>
#include <ferry/base/log_voice.h>

namespace ferry::log {
namespace {

constexpr size_t kBacklogLines = 200;
constexpr size_t kMostWarningsKept = 20;
constexpr const char* kEraseLine = "\r\033[K";

// In a process that started without standard streams, the next files opened would take their
// numbers, and the log would be written into them.
[[gnu::constructor]] void reserve_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

struct State {
  State() { console.set_pattern("%v"); }

  std::mutex mutex;
  spdlog::sinks::stderr_sink_st console;
  FileDescriptor file;
  int file_error = 0;
  spdlog::pattern_formatter file_format{"%Y-%m-%d %H:%M:%S.%e %v"};
  std::deque<spdlog::details::log_msg_buffer> backlog;
  std::vector<std::string> warnings;
  std::string status;
  LogHandler handler;
};

// Never destroyed: background threads may log while the process exits.
State& state() {
  static auto* const instance = new State;
  return *instance;
}

void write_to_file(State& log, const spdlog::details::log_msg& line) {
  spdlog::memory_buf_t text;
  log.file_format.format(line, text);
  const int error = write_fully(log.file, {text.data(), text.size()});
  if (log.file_error == 0) log.file_error = error;
}

void write(spdlog::level::level_enum level, std::string_view message) {
  const std::string text = printable_lines(message);
  State& log = state();
  const std::lock_guard lock(log.mutex);
  const spdlog::details::log_msg line("ferry", level, {text.data(), text.size()});
  if (level >= spdlog::level::info && log.handler) {
    log.handler(level == spdlog::level::info   ? LogLevel::info
                : level == spdlog::level::warn ? LogLevel::warning
                                               : LogLevel::error,
                text);
  } else if (level >= spdlog::level::info) {
    if (!log.status.empty()) std::fputs(kEraseLine, stderr);
    log.console.log(line);
    std::fputs(log.status.c_str(), stderr);
  }
  if (log.file) return write_to_file(log, line);
  log.backlog.emplace_back(line);
  if (log.backlog.size() > kBacklogLines) log.backlog.pop_front();
}

// A wrapped line could not be erased again.
std::string_view fit_to_terminal(std::string_view line) {
  winsize window{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) != 0 || window.ws_col == 0) return line;
  int columns = 0;
  for (size_t at = 0; at < line.size(); ++at) {
    const bool starts_character = (line[at] & 0xC0) != 0x80;
    if (starts_character && ++columns >= window.ws_col) return line.substr(0, at);
  }
  return line;
}

std::atomic<Voice> voice = Voice::full;
std::atomic<int> speaker = 0;

void write_problem(spdlog::level::level_enum level, const char* kind, std::string_view text) {
  const bool is_rank = voice == Voice::problems_only || voice == Voice::silent;
  const std::string who = is_rank ? "rank " + std::to_string(speaker) + ": " : "";
  write(voice == Voice::silent || voice == Voice::progress_only ? spdlog::level::debug : level,
        who + kind + std::string(text));
}

}  // namespace

void set_voice(Voice chosen, int rank) {
  speaker = rank;
  voice = chosen;
}

void debug(std::string_view message) { write(spdlog::level::debug, message); }

void info(std::string_view message) {
  write(voice == Voice::full ? spdlog::level::info : spdlog::level::debug, message);
}

void warn(std::string_view message) {
  write_problem(spdlog::level::warn, "warning: ", message);
  const std::lock_guard lock(state().mutex);
  std::vector<std::string>& kept = state().warnings;
  if (kept.size() < kMostWarningsKept && std::ranges::count(kept, message) == 0) {
    kept.emplace_back(message);
  }
}

std::vector<std::string> take_warnings() {
  const std::lock_guard lock(state().mutex);
  return std::exchange(state().warnings, {});
}

void error(std::string_view message, std::string_view hint) {
  write_problem(spdlog::level::err, "error: ", message);
  if (!hint.empty()) write_problem(spdlog::level::err, "hint: ", hint);
}

bool on_terminal() {
  {
    const std::lock_guard lock(state().mutex);
    if (state().handler) return false;
  }
  const char* kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) == 1 && (kind == nullptr || std::string_view(kind) != "dumb");
}

void status(std::string_view line) {
  if (!on_terminal() || (voice != Voice::full && voice != Voice::progress_only)) return;
  State& log = state();
  const std::lock_guard lock(log.mutex);
  if (line.empty() && log.status.empty()) return;
  log.status = fit_to_terminal(printable(line));
  std::fputs((kEraseLine + log.status).c_str(), stderr);
}

void copy_to(FileDescriptor file) {
  State& log = state();
  const std::lock_guard lock(log.mutex);
  log.file = std::move(file);
  log.file_error = 0;
  if (!log.file) return;
  for (const auto& line : log.backlog) write_to_file(log, line);
  log.backlog.clear();
}

void drop_backlog() {
  const std::lock_guard lock(state().mutex);
  state().backlog.clear();
}

int file_error() {
  const std::lock_guard lock(state().mutex);
  return state().file_error;
}

ToFile::ToFile(const std::filesystem::path& file) {
  FileDescriptor out(open(file.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!out) throw_file_error("write", file, errno);
  copy_to(std::move(out));
}

ToFile::~ToFile() { copy_to(FileDescriptor()); }

}  // namespace ferry::log

void ferry::set_log_handler(LogHandler handler) {
  log::status({});
  const std::lock_guard lock(log::state().mutex);
  log::state().handler = std::move(handler);
}
