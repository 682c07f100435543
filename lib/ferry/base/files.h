#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace ferry {

// Owns a file descriptor; negative means none.
class FileDescriptor {
 public:
  explicit FileDescriptor(int descriptor = -1) : descriptor_(descriptor) {}
  FileDescriptor(FileDescriptor&& other) noexcept
      : descriptor_(std::exchange(other.descriptor_, -1)) {}
  FileDescriptor& operator=(FileDescriptor&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~FileDescriptor();

  int get() const { return descriptor_; }
  explicit operator bool() const { return descriptor_ >= 0; }

 private:
  int descriptor_;
};

// Throws "cannot ACTION FILE: REASON", with the fix that suits `error_number`.
[[noreturn]] void throw_file_error(std::string_view action, const std::filesystem::path& file,
                                   int error_number);

// With large plain reads, which suit a Windows drive. A file that is missing or has more than
// `max_bytes` is an InputError.
std::string read_file(const std::filesystem::path& file, uint64_t max_bytes = UINT64_MAX);

// Readers see the old file or the whole new one, even after a crash or on a full disk.
void write_atomically(const std::filesystem::path& file, std::span<const std::string_view> pieces);
void write_atomically(const std::filesystem::path& file, std::string_view content);

// Retries while Windows (an antivirus scan, Explorer) briefly holds either file.
void rename_with_retries(const std::filesystem::path& from, const std::filesystem::path& to);

}  // namespace ferry
