#include <ferry/base/files.h>

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <system_error>
#include <thread>

#include <ferry/base/error.h>
#include <ferry/base/text.h>

namespace ferry {
namespace fs = std::filesystem;
namespace {

const char* hint_for(int error_number) {
  switch (error_number) {
    case ENOSPC:
    case EDQUOT:
      return "the disk is full: free some space (`ferry cache` shows what Ferry keeps)";
    case EIO:
    case ENOTCONN:
    case ENODEV:
    case ESTALE:
    case EROFS:
      return "check that the drive is still connected and writable; under WSL, also that the "
             "Windows drive is not full";
    case EACCES:
    case EPERM:
      return "check the permissions, and that no Windows program has it open";
    case ENOENT:
    case ENOTDIR:
    case EISDIR:
      return "check the path, and that its drive is mounted";
    default:
      return "";
  }
}

void write_and_sync(const fs::path& temporary, const fs::path& shown,
                    std::span<const std::string_view> pieces) {
  const FileDescriptor out(open(temporary.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!out) throw_file_error("write", shown, errno);
  for (std::string_view piece : pieces) {
    while (!piece.empty()) {
      const ssize_t written = write(out.get(), piece.data(), piece.size());
      if (written < 0 && errno != EINTR) throw_file_error("write", shown, errno);
      if (written > 0) piece.remove_prefix(written);
    }
  }
  // A Windows drive may not offer fsync.
  if (fsync(out.get()) != 0 && errno != EINVAL && errno != ENOSYS) {
    throw_file_error("write", shown, errno);
  }
}

}  // namespace

FileDescriptor::~FileDescriptor() {
  if (descriptor_ >= 0) close(descriptor_);
}

void throw_file_error(std::string_view action, const fs::path& file, int error_number) {
  const std::string message = fmt::format("cannot {} {}: {}", action, file.string(),
                                          std::generic_category().message(error_number));
  const bool wrong_path = error_number == ENOENT || error_number == ENOTDIR ||
                          error_number == EISDIR || error_number == EACCES;
  if (wrong_path && action == "read") throw InputError(message, hint_for(error_number));
  throw Error(message, hint_for(error_number));
}

std::string read_file(const fs::path& file, uint64_t max_bytes) {
  const FileDescriptor in(open(file.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (!in || fstat(in.get(), &status) != 0) throw_file_error("read", file, errno);
  const auto check_size = [&](uint64_t size) {
    if (size <= max_bytes) return;
    throw InputError(
        fmt::format("{} is larger than the limit of {}", file.string(), human_bytes(max_bytes)),
        "check that this is the file you meant");
  };
  check_size(status.st_size);

  // Files under /proc and pipes report no size, so read to the end.
  std::string content(std::max<size_t>(status.st_size + 1, 4096), '\0');
  for (size_t filled = 0;;) {
    if (filled == content.size()) content.resize(2 * filled);
    const ssize_t got = read(in.get(), content.data() + filled, content.size() - filled);
    if (got < 0 && errno != EINTR) throw_file_error("read", file, errno);
    if (got == 0) {
      content.resize(filled);
      return content;
    }
    if (got > 0) check_size(filled += got);
  }
}

void write_atomically(const fs::path& file, std::span<const std::string_view> pieces) {
  static std::atomic<int> count{0};
  fs::path temporary = file;
  temporary += fmt::format(".{}-{}.partial", getpid(), count++);
  try {
    write_and_sync(temporary, file, pieces);
    rename_with_retries(temporary, file);
  } catch (...) {
    unlink(temporary.c_str());
    throw;
  }
  const fs::path parent = file.has_parent_path() ? file.parent_path() : ".";
  if (const FileDescriptor folder{open(parent.c_str(), O_RDONLY | O_CLOEXEC)}) fsync(folder.get());
}

void write_atomically(const fs::path& file, std::string_view content) {
  write_atomically(file, std::span(&content, 1));
}

void rename_with_retries(const fs::path& from, const fs::path& to) {
  constexpr int kLongestWaitMs = 1280;
  for (int wait_ms = 10; std::rename(from.c_str(), to.c_str()) != 0; wait_ms *= 2) {
    const bool held = errno == EACCES || errno == EBUSY || errno == EPERM;
    if (!held || wait_ms > kLongestWaitMs) throw_file_error("replace", to, errno);
    std::this_thread::sleep_for(std::chrono::milliseconds(wait_ms));
  }
}

}  // namespace ferry
