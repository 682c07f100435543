#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>

#include <ferry/base/error.h>
#include <ferry/base/hash.h>
#include <ferry/base/log.h>
#include <ferry/base/stopwatch.h>
#include <ferry/base/text.h>
#include <ferry/data/detail/archive_index.h>
#include <ferry/data/detail/archive_reader.h>
#include <ferry/data/detail/cache_writing.h>
#include <ferry/data/detail/names.h>
#include <ferry/data/detail/origin.h>

namespace ferry::detail {
namespace fs = std::filesystem;
namespace {

using Extent = ArchiveIndex::Extent;

// Reads from the archive itself or, given the entry that holds it, from its unpacked copy.
class ArchiveFiles : public Items {
 public:
  ArchiveFiles(fs::path archive, uint64_t stamp, ArchiveIndex index,
               std::optional<CacheEntry> entry)
      : archive_(std::move(archive)),
        stamp_(stamp),
        index_(std::move(index)),
        entry_(std::move(entry)),
        drive_(entry_ ? entry_->folder() : archive_.parent_path()),
        data_(drive_.open(entry_ ? "data" : archive_.filename().native())) {}

  const ArchiveIndex& index() const { return index_; }

  void read(uint32_t file, Record& record) const override {
    const Extent& extent = index_.extents[file];
    if (extent.size > kMaxFileBytes) {
      throw InputError(fmt::format("{} is larger than the limit of {} a file", name(file),
                                   human_bytes(kMaxFileBytes)));
    }
    record.raw.reset();
    record.bytes.resize(extent.size);
    const bool whole = drive_.read_at(data_, extent.offset, record.bytes) == extent.size;
    if (whole && (!entry_ || hash_bytes(as_text(record.bytes)) == extent.checksum)) return;
    if (!entry_) throw Error(archive_.string() + " was cut short during the run", "run again");
    unlink((entry_->folder() / "index").c_str());
    throw Error(fmt::format("the unpacked copy of {} is damaged", name(file)),
                "run again: it will be unpacked anew");
  }

  std::string name(uint32_t file) const override { return archive_ / index_.files.path(file); }

  uint64_t version(uint32_t file) const override {
    return hash_bytes(index_.files.path(file), entry_ ? index_.extents[file].checksum : stamp_);
  }

 private:
  fs::path archive_;
  uint64_t stamp_;
  ArchiveIndex index_;
  std::optional<CacheEntry> entry_;
  Drive drive_;
  OpenFile data_;
};

using Placer = std::function<std::optional<Extent>(const ArchiveReader::Entry&)>;

// The stored index of the files that `place` has found a place for; empty if it fails for one.
std::string index_entries(ArchiveReader& reader, const fs::path& archive, const char* activity,
                          const Placer& place) {
  ArchiveIndex::Writer writer;
  std::vector<ArchiveReader::Entry> links;
  int64_t litter = 0;
  Stopwatch since_status;
  const std::shared_ptr<void> clear_status(nullptr, [](void*) { log::status(""); });
  while (std::optional<ArchiveReader::Entry> entry = reader.next()) {
    if (is_litter_path(entry->path, false)) {
      ++litter;
    } else if (entry->link) {
      links.push_back(std::move(*entry));
    } else if (const std::optional<Extent> extent = place(*entry)) {
      writer.add(entry->path, *extent);
    } else {
      return {};
    }
    if (since_status.seconds() < 0.25) continue;
    log::status(fmt::format("{} {}: {:.0f}%", activity, archive.filename().string(),
                            100 * reader.progress()));
    since_status.restart();
  }
  const uint64_t stamp = reader.state().stamp;
  if (!links.empty()) {
    const ArchiveIndex plain = *ArchiveIndex::parse(writer.finish(stamp, 0), stamp);
    for (const ArchiveReader::Entry& link : links) {
      // One that leads to no file stays, as an empty file, so that it is reported.
      const std::optional<uint32_t> target = plain.files.find(*link.link);
      writer.add(link.path, target ? plain.extents[*target] : Extent{.checksum = hash_bytes("")});
    }
  }
  return writer.finish(stamp, litter);
}

std::shared_ptr<ArchiveFiles> in_place(const fs::path& archive) {
  ArchiveReader reader(archive);
  const std::string stored =
      index_entries(reader, archive, "listing", [](const ArchiveReader::Entry& entry) {
        return entry.offset ? std::optional(Extent{*entry.offset, entry.size}) : std::nullopt;
      });
  std::optional<ArchiveIndex> index = ArchiveIndex::parse(stored, reader.state().stamp);
  if (!index) return nullptr;
  return std::make_shared<ArchiveFiles>(archive, reader.state().stamp, std::move(*index),
                                        std::nullopt);
}

std::string unpack(ArchiveReader& reader, const fs::path& archive, const CacheEntry& entry) {
  const fs::path path = entry.folder() / "data";
  const FileDescriptor data(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!data) throw_file_error("write", path, errno);
  Room room(entry);
  WriteBehind write_behind;
  uint64_t end = 0;
  std::string content;
  std::string stored =
      index_entries(reader, archive, "unpacking", [&](const ArchiveReader::Entry& file) {
        if (file.size > kMaxFileBytes) return Extent{.size = file.size};
        content.clear();
        for (std::string_view piece; !(piece = reader.read()).empty();) {
          if (content.size() + piece.size() > kMaxFileBytes)
            return Extent{.size = kMaxFileBytes + 1};
          content += piece;
        }
        if (!room.allows(end + content.size(), reader.state().size)) {
          throw Error(
              fmt::format("{} does not fit into {}, which has room for {} of it", archive.string(),
                          entry.folder().parent_path().string(), human_bytes(end)),
              fmt::format("{}; or unpack it on its own drive, and give the folder", kMakeRoomHint));
        }
        if (const int error = write_all(data.get(), content))
          throw_file_error("write", path, error);
        end += content.size();
        write_behind.advance(data.get(), end);
        return Extent{end - content.size(), content.size(), hash_bytes(content)};
      });
  WriteBehind::finish(data.get());
  if (fdatasync(data.get()) != 0) throw_file_error("write", path, errno);
  write_atomically(entry.folder() / "index", stored);
  return stored;
}

std::shared_ptr<ArchiveFiles> unpacked(const fs::path& archive, const CacheStore& store) {
  const std::string key = Machine().resolve(archive);
  CacheEntry entry = store.open("unpacked", key, key);
  const fs::path folder = entry.folder();
  FileLock unpacking(folder / "unpacking.lock");
  if (!unpacking.try_lock()) {
    log::info(fmt::format("waiting for another run to unpack {}", archive.string()));
    unpacking.lock();
  }
  uint64_t stamp = Drive(archive.parent_path()).state(archive.filename().native()).stamp;
  std::optional<ArchiveIndex> index;
  std::error_code missing;
  if (fs::file_size(folder / "index", missing) <= kMaxFileBytes &&
      fs::exists(folder / "data", missing)) {
    index = ArchiveIndex::parse(read_file(folder / "index"), stamp);
  }
  if (!index) {
    // A run that reads the old copy keeps it through its open file.
    const auto discard = [&] {
      for (const char* name : {"index", "data"}) unlink((folder / name).c_str());
    };
    discard();
    ArchiveReader reader(archive);
    stamp = reader.state().stamp;
    log::info(
        fmt::format("unpacking {} ({}), once", archive.string(), human_bytes(reader.state().size)));
    try {
      index = ArchiveIndex::parse(unpack(reader, archive, entry), stamp);
    } catch (...) {
      discard();
      throw;
    }
  }
  return std::make_shared<ArchiveFiles>(archive, stamp, std::move(*index), std::move(entry));
}

}  // namespace

Origin open_archive(const fs::path& archive, const SourceOptions& options) {
  Origin origin{.root = archive};
  const Speed speed = judge_speed(archive);
  std::shared_ptr<ArchiveFiles> files;
  const bool may_stay =
      options.stage == Stage::off || (options.stage == Stage::automatic && !speed.slow);
  if (may_stay && extension_of(archive.native()) == ".tar") {
    files = in_place(archive);
    origin.staging_note = "off: read from the archive, on " + speed.where;
  }
  if (!files) {
    origin.stage = with_store(options.stage, [&](const CacheStore& store) {
      files = unpacked(archive, store);
      origin.staging_note = "read from an unpacked copy in " + store.folder().string();
    });
  }
  origin.items = files;
  origin.files = std::shared_ptr<const FileList>(files, &files->index().files);
  origin.litter = files->index().litter;
  return origin;
}

}  // namespace ferry::detail
