#include <ferry/platform/file_lock.h>

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <thread>

#include <ferry/base/stop.h>

namespace ferry {

FileLock::FileLock(const std::filesystem::path& file)
    : file_(open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
  if (!file_) throw_file_error("write", file, errno);
}

bool FileLock::try_lock(Mode mode) {
  if (flock(file_.get(), (mode == Mode::shared ? LOCK_SH : LOCK_EX) | LOCK_NB) == 0) return true;
  // A filesystem without locks must not make everyone wait for ever.
  return errno != EWOULDBLOCK && errno != EINTR;
}

void FileLock::lock(Mode mode) {
  constexpr int kLongestPauseMs = 64;
  for (int pause_ms = 1; !try_lock(mode); pause_ms = std::min(2 * pause_ms, kLongestPauseMs)) {
    if (pause_ms == kLongestPauseMs) throw_if_stopped();
    std::this_thread::sleep_for(std::chrono::milliseconds(pause_ms));
  }
}

void FileLock::unlock() { flock(file_.get(), LOCK_UN); }

}  // namespace ferry
