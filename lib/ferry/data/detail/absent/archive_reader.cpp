#include <ferry/data/detail/archive_reader.h>

#include <ferry/base/error.h>

namespace ferry::detail {

struct ArchiveReader::Stream {
  FileState state;
};

ArchiveReader::ArchiveReader(const std::filesystem::path& file) {
  throw Error("cannot read " + file.string() + ": Ferry was built without libarchive",
              "unpack it and give the folder, or install libarchive-dev and build again");
}

ArchiveReader::~ArchiveReader() = default;
const FileState& ArchiveReader::state() const { return stream_->state; }
double ArchiveReader::progress() const { return 1; }
std::optional<ArchiveReader::Entry> ArchiveReader::next() { return std::nullopt; }
std::string_view ArchiveReader::read() { return {}; }

}  // namespace ferry::detail
