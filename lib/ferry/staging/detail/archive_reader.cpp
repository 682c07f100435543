#include <ferry/staging/detail/archive_reader.h>

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <clocale>

#include <ferry/base/encoding.h>
#include <ferry/base/error.h>
#include <ferry/base/escape.h>
#include <ferry/base/stop.h>
#include <ferry/base/text.h>
#include <ferry/platform/windows_path.h>
#include <ferry/staging/file_list.h>

namespace ferry::detail {
namespace {

// Reads grow while they follow each other, and start small again after a jump.
constexpr size_t kSmallestRead = 8 << 10;
constexpr size_t kLargestRead = 4 << 20;
constexpr size_t kLongestPath = 4096;

// libarchive gives names in the locale's encoding, and none at all if "C" cannot spell them.
class Utf8OnThisThread {
 public:
  Utf8OnThisThread() {
    static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    previous_ = uselocale(utf8);
  }
  ~Utf8OnThisThread() { uselocale(previous_); }

 private:
  locale_t previous_;
};

// `name` seen from `folder`; nothing where that leads out of the archive.
std::optional<std::string> path_inside(std::string_view folder, std::string name) {
  // Some tools write backslashes for slashes. But in GBK and Shift JIS, one may be half a
  // character.
  if (is_utf8(name) || name.find('/') == name.npos) std::ranges::replace(name, '\\', '/');
  if (name.starts_with('/') || looks_like_windows_path(name)) return std::nullopt;
  std::string path(folder);
  for (const std::string_view part : split(name, '/')) {
    if (part == ".." && path.empty()) return std::nullopt;
    if (part == "..") {
      path.resize(parent_of(path).size());
    } else if (part != ".") {
      path = join_path(path, part);
    }
  }
  return path;
}

}  // namespace

struct ArchiveReader::Stream {
  explicit Stream(const std::filesystem::path& path)
      : drive(path.parent_path()), file(drive.open(path.filename().native())) {}
  ~Stream() { archive_read_free(handle); }

  static la_ssize_t on_read(archive* /*handle*/, void* self, const void** bytes) {
    Stream& stream = *static_cast<Stream*>(self);
    try {
      const uint64_t left =
          stream.file.state.size - std::min(stream.position, stream.file.state.size);
      const std::span wanted(stream.input.data(), std::min<uint64_t>(stream.read_size, left));
      const size_t got = stream.drive.read_at(stream.file, stream.position, wanted);
      if (got == kLargestRead)
        posix_fadvise(stream.file.descriptor.get(), stream.position, got, POSIX_FADV_DONTNEED);
      stream.position += got;
      stream.read_size = std::min(2 * stream.read_size, kLargestRead);
      *bytes = wanted.data();
      return got;
    } catch (...) {
      stream.failure = std::current_exception();
      return ARCHIVE_FATAL;
    }
  }

  static la_int64_t on_seek(archive* /*handle*/, void* self, la_int64_t offset, int whence) {
    Stream& stream = *static_cast<Stream*>(self);
    const uint64_t from = whence == SEEK_END ? stream.file.state.size : stream.position;
    const uint64_t target = (whence == SEEK_SET ? 0 : from) + offset;
    if (target > INT64_MAX) return ARCHIVE_FATAL;
    stream.read_size = kSmallestRead;
    return stream.position = target;
  }

  // Never past the end, so that libarchive notices a file that was cut short.
  static la_int64_t on_skip(archive* handle, void* self, la_int64_t bytes) {
    const Stream& stream = *static_cast<Stream*>(self);
    if (stream.position + bytes > stream.file.state.size) return 0;
    on_seek(handle, self, bytes, SEEK_CUR);
    return bytes;
  }

  void throw_if_changed() const {
    if (!file.has_changed()) return;
    throw InputError(file.path.string() + " changed while it was being read",
                     "wait until it is complete, and run again");
  }

  [[noreturn]] void fail() const {
    if (failure) std::rethrow_exception(failure);
    throw_if_changed();
    const char* reason = archive_error_string(handle);
    // Windows Explorer compresses large zips with Deflate64.
    if (reason != nullptr && std::string_view(reason).starts_with("Unsupported ZIP compression")) {
      throw InputError(fmt::format("cannot read {}: {}", file.path.string(), trim(reason)),
                       "extract it first, with Explorer's \"Extract All\" or `unzip`, and give the "
                       "folder");
    }
    throw InputError(
        fmt::format("cannot read the archive {}: {}", file.path.string(),
                    reason != nullptr ? trim(reason) : "it is damaged"),
        "if it was downloaded or copied, check that it is complete; zip, tar and 7z are read");
  }

  std::string inside(std::string_view folder, const char* name, const char* shown) const {
    const std::optional<std::string> path = path_inside(folder, name);
    if (path && path->size() <= kLongestPath) return *path;
    throw InputError(fmt::format("{} is refused: its entry `{:.200}` {}", file.path.string(),
                                 escape_non_utf8(shown),
                                 path ? "has too long a name" : "escapes the archive's folder"),
                     "pack the data again, with relative paths and no links to the outside");
  }

  Drive drive;
  OpenFile file;
  archive* handle = archive_read_new();
  uint64_t position = 0;
  size_t read_size = kSmallestRead;
  std::vector<uint8_t> input = std::vector<uint8_t>(kLargestRead);
  std::vector<char> output = std::vector<char>(1 << 20);
  std::exception_ptr failure;
};

ArchiveReader::ArchiveReader(const std::filesystem::path& file)
    : stream_(std::make_unique<Stream>(file)) {
  for (const auto support :
       {archive_read_support_filter_gzip, archive_read_support_filter_bzip2,
        archive_read_support_filter_xz, archive_read_support_filter_zstd,
        archive_read_support_format_tar, archive_read_support_format_zip_seekable,
        archive_read_support_format_7zip}) {
    support(stream_->handle);
  }
  archive_read_set_seek_callback(stream_->handle, Stream::on_seek);
  if (archive_read_open2(stream_->handle, stream_.get(), nullptr, Stream::on_read, Stream::on_skip,
                         nullptr) != ARCHIVE_OK) {
    stream_->fail();
  }
}

ArchiveReader::~ArchiveReader() = default;

const FileState& ArchiveReader::state() const { return stream_->file.state; }

double ArchiveReader::progress() const {
  return std::min(1.0,
                  static_cast<double>(stream_->position) / std::max<uint64_t>(1, state().size));
}

std::optional<ArchiveReader::Entry> ArchiveReader::next() {
  archive* const handle = stream_->handle;
  const Utf8OnThisThread utf8;
  while (true) {
    throw_if_stopped();
    archive_entry* header = nullptr;
    const int status = archive_read_next_header(handle, &header);
    if (status == ARCHIVE_EOF) {
      stream_->throw_if_changed();
      return std::nullopt;
    }
    const char* name =
        status == ARCHIVE_OK || status == ARCHIVE_WARN ? archive_entry_pathname(header) : nullptr;
    if (name == nullptr) stream_->fail();
    if (archive_entry_is_encrypted(header) != 0) {
      throw InputError(stream_->file.path.string() + " needs a password",
                       "unpack it, and give the folder");
    }

    Entry entry{.path = stream_->inside("", name, name)};
    if (const char* target = archive_entry_hardlink(header)) {
      entry.link = stream_->inside("", target, name);
    } else if (const char* relative = archive_entry_symlink(header)) {
      entry.link = stream_->inside(parent_of(entry.path), relative, name);
    }
    const bool is_folder = std::string_view(name).ends_with('\\') || entry.path.empty();
    if (is_folder || (!entry.link && archive_entry_filetype(header) != AE_IFREG)) continue;
    entry.size = std::max<la_int64_t>(0, archive_entry_size(header));
    if ((archive_format(handle) & ARCHIVE_FORMAT_BASE_MASK) == ARCHIVE_FORMAT_TAR &&
        archive_filter_code(handle, 0) == ARCHIVE_FILTER_NONE &&
        archive_entry_sparse_count(header) == 0) {
      entry.offset = archive_filter_bytes(handle, 0);
    }
    return entry;
  }
}

std::string_view ArchiveReader::read() {
  throw_if_stopped();
  const la_ssize_t got =
      archive_read_data(stream_->handle, stream_->output.data(), stream_->output.size());
  if (got < 0) stream_->fail();
  return {stream_->output.data(), static_cast<size_t>(got)};
}

}  // namespace ferry::detail
